"""The compile stage: upstream's build script, run with the farm's tools."""

import re
import textwrap
from pathlib import Path

from wheelfarm.build.diagnosis import ErrorFinder
from wheelfarm.build.jobs import job_count
from wheelfarm.build.shims import make_cuda_home
from wheelfarm.errors import BuildError
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.sources.fetch import SourceTree
from wheelfarm.support import process
from wheelfarm.support.files import copy_atomically
from wheelfarm.toolchain.model import Toolchain

_OUT_OF_MEMORY = re.compile(r"Killed|signal 9|[Oo]ut of memory")


def compile_wheel(
    cell: Cell,
    source: SourceTree,
    toolchain: Toolchain,
    key: str,
    farm: Farm,
    scratch: Path,
    log: Path,
) -> Path:
    """The wheel as the build script makes it. It is cached, so relabelling compiles nothing."""

    def create(folder: Path) -> None:
        wheel = _run_build_script(cell, source, toolchain, farm, scratch, log)
        copy_atomically(wheel, folder / wheel.name)

    return next(farm.cache.entry(farm.cache.raw_wheels / key, create).glob("*.whl"))


def _run_build_script(
    cell: Cell, source: SourceTree, toolchain: Toolchain, farm: Farm, scratch: Path, log: Path
) -> Path:
    recipe, target = cell.recipe, cell.target
    flags = recipe.flags_for(target, source.origin.kind)
    jobs = farm.settings.jobs or job_count(recipe.spec.build.memory_gb)
    venv = toolchain.make_venv(scratch / "build-venv")
    env = make_cuda_home(scratch / "cuda", target, toolchain, flags, venv, log)
    output, errors = scratch / "raw", ErrorFinder()
    options = ("--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", output)
    with farm.progress.task(f"Compiling {recipe.name}, {jobs} at a time") as advance:
        count = process.counting(advance)

        def on_line(line: str) -> None:
            count(line)
            errors.feed(line.replace(f"{source.project}/", "").replace(f"{scratch}/", ""))

        result = process.run(
            [venv.python, "-m", "build", *options, source.project],
            env=env | {"MAX_JOBS": str(jobs)} | flags.env,
            cwd=venv.folder,
            log=log,
            on_line=on_line,
        )
    if result.code:
        error = textwrap.indent(errors.first_error or "", "  ") or result.tail()
        hint = (
            "It probably ran out of memory: lower --jobs, or raise build.memory_gb in the recipe."
            if _OUT_OF_MEMORY.search(error)
            else f"Mend it with an edit or a flag in {recipe.path}."
        )
        raise BuildError(f"The build failed. Its first error:\n{error}", hint)
    return next(output.glob("*.whl"))
