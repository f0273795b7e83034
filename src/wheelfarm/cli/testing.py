"""`test`."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from wheelfarm.cli.cluster import Scheduler
from wheelfarm.cli.selectors import Chosen, takes_selectors
from wheelfarm.cli.terminal import say
from wheelfarm.errors import InputError, WheelfarmError
from wheelfarm.evidence import GpuRecord
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell, cell_of
from wheelfarm.records import BuildRecord
from wheelfarm.runners.status import publishable

ELSEWHERE = "To test on another machine, use `wheelfarm test --export FILE`."

_SHOWN_OUTPUT_LINES = 15


@takes_selectors
def gpu_test(
    chosen: Chosen,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a bundle for an offline GPU machine.")
    ] = None,
    results: Annotated[
        Path | None, typer.Option("--import", metavar="FILE", help="Record a bundle's results.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Run built wheels' numerical tests on a GPU."""
    from wheelfarm.testing import gpu
    from wheelfarm.testing.bundle import write_bundle

    farm = chosen.farm
    if results and export:
        raise InputError("--export and --import are separate steps.", "Give one of them.")
    if results:
        passes = [_report(*judged) for judged in gpu.import_results(results, farm)]
        raise typer.Exit(0 if passes and all(passes) else 1)
    builds = publishable(farm, chosen.recipes, chosen.selection)
    if not builds:
        raise InputError("No wheel is built for this selection.", "Run `wheelfarm build` first.")
    if export:
        with farm.cache.scratch() as work:
            write_bundle(_with_cells(farm, builds), farm, work, export.absolute())
        say(f"Wrote {export} ({export.stat().st_size / 1e6:.1f} MB). On the GPU machine, run:\n")
        print(shlex.join(["python", export.name]))
    elif not (scheduler or gpu.has_gpu()):
        raise WheelfarmError("This machine has no GPU, or no NVIDIA driver.", ELSEWHERE)
    elif not run_and_report(farm, builds, scheduler):
        raise typer.Exit(1)


def has_gpu_for(builds: Sequence[BuildRecord], farm: Farm, scheduler: str | None) -> bool:
    if scheduler:
        from wheelfarm.runners.cluster import coordinator

        return coordinator.has_gpu_for({build.target.platform for build in builds}, farm, scheduler)
    from wheelfarm.testing.gpu import has_gpu

    return has_gpu()


def run_and_report(farm: Farm, builds: Sequence[BuildRecord], scheduler: str | None) -> bool:
    """Whether all passed."""
    if scheduler:
        from wheelfarm.runners.cluster import coordinator

        results = coordinator.gpu_tests(_with_cells(farm, builds), farm, scheduler)
    else:
        results = _tests_here(_with_cells(farm, builds), farm)
    passes = []
    for build, result in results:
        if isinstance(result, WheelfarmError):
            say(f"Could not test {build.wheel.filename}: {result}")
        passes.append(isinstance(result, GpuRecord) and _report(build, result))
    return all(passes)


def _tests_here(
    builds: Sequence[tuple[Cell, BuildRecord]], farm: Farm
) -> Iterator[tuple[BuildRecord, GpuRecord | WheelfarmError]]:
    from wheelfarm.testing.gpu import run_here

    for cell, build in builds:
        try:
            yield build, run_here(cell, build, farm)
        except WheelfarmError as error:
            yield build, error


def _with_cells(farm: Farm, builds: Sequence[BuildRecord]) -> list[tuple[Cell, BuildRecord]]:
    return [(cell_of(farm.recipes([build.recipe])[0], build.target), build) for build in builds]


def _report(build: BuildRecord, record: GpuRecord) -> bool:
    evidence, machine = record.evidence, record.evidence.machine
    verdict = {"passed": "Passed", "failed": "FAILED", "inconclusive": "Not a pass"}[record.outcome]
    lines = [f"{verdict}: {build.recipe} {build.version}: {record.reason}"]
    if record.ran_arch and machine and machine.gpu:
        others = [arch for arch in build.target.archs if arch != record.ran_arch]
        lines.append(
            f"  Ran {record.ran_arch} on {machine.gpu.name}, driver {machine.gpu.driver}, "
            f"torch {machine.torch}. Only compiled: {' '.join(others) or 'none'}."
        )
    if record.outcome == "passed":
        reasons = [evidence.tests[name].reason for name in evidence.named("skipped")]
        lines += [f"  {reasons.count(each)} x {each}" for each in dict.fromkeys(reasons)]
    elif record.outcome == "failed" or not machine:
        lines += [f"  | {line}" for line in evidence.output.splitlines()[-_SHOWN_OUTPUT_LINES:]]
    say("\n".join(lines))
    return record.outcome == "passed"
