"""A test bundle: wheels, their tests and a runner, in one zip file that Python runs."""

import json
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelfarm.errors import InputError, SourceError
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.recipe.library import gpu_test_files
from wheelfarm.recipe.model import Recipe
from wheelfarm.records import BuildRecord, Records
from wheelfarm.settings import SourcePolicy
from wheelfarm.sources.edits import inside
from wheelfarm.sources.fetch import Fetcher
from wheelfarm.sources.origin import origins
from wheelfarm.support.files import staged
from wheelfarm.testing.verdict import binary_hashes
from wheelfarm.toolchain.packages import Packages
from wheelfarm.wheels import archive, dependencies, shipped

_SHIPPED = Path(shipped.__file__).parent


def write_bundle(
    builds: Sequence[tuple[Cell, BuildRecord]], farm: Farm, scratch: Path, destination: Path
) -> None:
    files = {
        "__main__.py": _SHIPPED / "bundle_main.py",
        "session.py": _SHIPPED / "bundle_session.py",
    }
    cases, fetcher = [], Fetcher(farm)
    for number, (cell, build) in enumerate(builds):
        folder, work = f"cases/{number}", scratch / f"case-{number}"
        work.mkdir()
        wheels = _wheels(cell, build, farm, work)
        own = gpu_test_files(cell.recipe) | dict(_source_files(cell.recipe, build, fetcher, work))
        files |= {f"{folder}/{name}": path for name, path in own.items()}
        files |= {f"wheels/{path.name}": path for path in wheels}
        cases.append(
            {
                "recipe": build.recipe,
                "folder": folder,
                "wheels": [path.name for path in wheels],
                "binaries": list(binary_hashes(wheels[0])),
                "imports": cell.recipe.spec.tests.imports,
                "tests": cell.recipe.spec.tests.gpu,
                "seconds": cell.recipe.spec.tests.timeout_minutes * 60,
            }
        )
    with (
        staged(destination) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle,
    ):
        bundle.writestr("cases.json", json.dumps(cases, indent=1))
        for case in cases:
            bundle.writestr(f"{case['folder']}/pytest.ini", "[pytest]\n")
        for name, path in files.items():
            bundle.write(path, name)


def _wheels(cell: Cell, build: BuildRecord, farm: Farm, work: Path) -> list[Path]:
    """The wheel under test first, then what it and its tests need."""
    store = Records(farm)
    if not store.is_intact(build):
        raise InputError(
            f"{build.wheel.filename} is missing or altered.", "Run `wheelfarm build` again."
        )
    own = [store.path_of(wheel) for wheel in (build.wheel, *build.dependencies)]
    pins = ["==".join(path.name.split("-")[:2]) for path in own[1:]]
    uv = Packages(farm, cell.target, work, None)
    extra = dependencies.collect(
        cell.recipe.spec.tests.requires,
        [*pins, *cell.target.release.tools],
        uv,
        Path(sys.executable),
    )
    return list({path.name: path for path in own + extra}.values())


def _source_files(
    recipe: Recipe, build: BuildRecord, fetcher: Fetcher, work: Path
) -> Iterator[tuple[str, Path]]:
    """Unedited files of the source that the wheel was built from, under upstream/."""
    if not recipe.spec.tests.source_files:
        return
    policy: SourcePolicy = "auto" if build.source_kind == "local" else build.source_kind
    found = origins(recipe, fetcher.farm, policy, None)
    _, project = fetcher.pristine(recipe, found, work / "source", None)
    for wanted in recipe.spec.tests.source_files:
        path = inside(project, wanted)
        if not path.exists():
            raise SourceError(
                f"{recipe.path}: tests.source_files: the source has no {wanted}",
                "Correct the path.",
            )
        for file in [path] if path.is_file() else archive.files_in(path).values():
            name = file.relative_to(project.resolve()).as_posix()
            yield f"upstream/{name}", inside(project, name)
