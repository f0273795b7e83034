"""Taking files from an sdist on the package index, without running any of it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from wheelfarm.errors import SourceError, UnreachableError
from wheelfarm.farm import Farm
from wheelfarm.recipe.model import Sdist
from wheelfarm.support import archives
from wheelfarm.support.files import remove, sha256_file


def take(sdist: Sdist, parts: Mapping[str, str], tree: Path, farm: Farm) -> None:
    """Copy each file or folder in `parts.values()` to its key below `tree`."""
    archive = _archive(sdist, farm)
    label = f"The sdist of {sdist.project} {sdist.version}"
    found: set[str] = set()

    def place(destination: str, wanted: str, member: PurePosixPath) -> PurePosixPath | None:
        inside = PurePosixPath(*member.parts[1:])
        if not inside.parts or not inside.is_relative_to(wanted) or ".git" in inside.parts:
            return None
        found.add(wanted)
        return destination / inside.relative_to(wanted)

    for destination, wanted in parts.items():
        archives.unpack(archive, tree, partial(place, destination, wanted), label=label)
        if wanted not in found:
            raise SourceError(f"{label} has no {wanted!r}.", "Correct `take` in the recipe.")


def _archive(sdist: Sdist, farm: Farm) -> Path:
    path = farm.cache.downloads / sdist.sha256
    if path.exists() and sha256_file(path) != sdist.sha256:
        remove(path)
    return farm.cache.entry(path, partial(_download, sdist, farm))


def _download(sdist: Sdist, farm: Farm, destination: Path) -> None:
    # Imported late: a run with nothing to fetch should not wait for HTTP clients to load.
    import pypi_simple
    from packaging.utils import canonicalize_version

    from wheelfarm.support import downloads

    index = (farm.mirrors.pypi or pypi_simple.PYPI_SIMPLE_ENDPOINT).rstrip("/")
    page_url = f"{index}/{sdist.project}/"
    reply = downloads.get(page_url, farm.mirrors, pypi_simple.ACCEPT_JSON_PREFERRED)
    try:
        if "json" in reply.headers.get("Content-Type", ""):
            page = pypi_simple.ProjectPage.from_json_data(reply.json(), str(reply.url))
        else:
            page = pypi_simple.ProjectPage.from_html(sdist.project, reply.content, str(reply.url))
    except (ValueError, pypi_simple.UnsupportedRepoVersionError):
        raise UnreachableError(
            f"The package index's page for {sdist.project} is unreadable.", "Check the mirror."
        ) from None
    releases = [
        file
        for file in page.packages
        if file.package_type == "sdist"
        and canonicalize_version(file.version or "") == canonicalize_version(sdist.version)
    ]
    if not releases:
        raise UnreachableError(
            f"The package index has no sdist of {sdist.project} {sdist.version}.",
            "Check the version in the recipe, and that the mirror carries sdists.",
        )
    file = max(releases, key=lambda file: file.digests.get("sha256") == sdist.sha256)
    with farm.progress.task(f"Downloading {file.filename}") as advance:
        downloads.download(file.url, sdist.sha256, destination, farm.mirrors, advance)
