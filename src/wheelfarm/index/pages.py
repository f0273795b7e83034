"""PEP 503 pages, with PEP 658 metadata: one index of all targets, and one for each pair."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from urllib.parse import quote

import jinja2

from wheelfarm.index.catalogue import Entry

_Link = tuple[str, Mapping[str, str | None]]


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template("links.html")


def _page(title: str, links: Iterable[_Link]) -> bytes:
    return (_template().render(title=title, links=links) + "\n").encode()


def _file_link(entry: Entry, to_files: str) -> _Link:
    metadata = entry.metadata_sha256 and f"sha256={entry.metadata_sha256}"
    return entry.filename, {
        "href": f"{to_files}/{quote(entry.filename)}#sha256={entry.sha256}",
        "data-requires-python": entry.requires_python,
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,  # the name that pip before 23.2 knows
    }


def _simple_index(root: str, entries: Iterable[Entry]) -> Iterator[tuple[str, bytes]]:
    projects: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.filename):
        projects[entry.project].append(entry)
    to_files = "../" * (root.count("/") + 2) + "files"
    # A page is written after those that it sends an installer to.
    for project in sorted(projects, key=lambda name: projects[name][0].role == "extension"):
        links = [_file_link(entry, to_files) for entry in projects[project]]
        yield f"{root}/{project}/index.html", _page(f"Links for {project}", links)
    links = [(project, {"href": f"{project}/"}) for project in sorted(projects)]
    yield f"{root}/index.html", _page("Simple index", links)


def pages(entries: Collection[Entry]) -> Iterator[tuple[str, bytes]]:
    """Each page's path in the channel's folder, and its content."""
    pairs = sorted({pair for entry in entries for pair in entry.pairs})
    for pair in pairs:
        yield from _simple_index(f"{pair}/simple", (e for e in entries if pair in e.pairs))
    yield from _simple_index("simple", (entry for entry in entries if not entry.pair_only))
    roots = ["simple/", *(f"{pair}/simple/" for pair in pairs)]
    yield "index.html", _page("Package indexes", [(root, {"href": root}) for root in roots])
