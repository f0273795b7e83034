"""Building cells on this machine, as many at once as its cores and memory allow."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

from wheelfarm.build.jobs import job_count
from wheelfarm.farm import Farm
from wheelfarm.isolation.container import find_engine
from wheelfarm.recipe.cells import Cell
from wheelfarm.runners.pipeline import CellRun, Outcome, runs_for
from wheelfarm.sources.fetch import Fetcher
from wheelfarm.support.stopping import Stop

# A first cell compiles every unit. One that follows it mostly compiles its bindings alone.
_JOBS_FOR_A_FIRST_CELL = 4


def build_cells(
    cells: Sequence[Cell], farm: Farm, checkout: Path | None = None
) -> Generator[Outcome]:
    """A failed cell does not stop the others."""
    if farm.settings.backend == "container":
        find_engine()  # once, rather than as a failure of every cell
    first, following = by_warmth(runs_for(cells, farm, checkout))
    fetcher = Fetcher(farm)
    yield from _in_pool(first, _JOBS_FOR_A_FIRST_CELL, farm, fetcher)
    yield from _in_pool(following, 1, farm, fetcher)


def by_warmth(runs: Sequence[CellRun]) -> tuple[list[CellRun], list[CellRun]]:
    """Those that fill the compile cache, and those that differ from one of them by Python."""
    firsts: dict[object, CellRun] = {}
    for run in runs:
        firsts.setdefault((run.cell.recipe.digest, replace(run.cell.target, python="")), run)
    return list(firsts.values()), [run for run in runs if run not in firsts.values()]


def share_out(jobs: int, cells: int, least_each: int) -> tuple[int, int]:
    """How many cells run at once, and with how many compilers each."""
    width = max(1, min(cells, jobs // least_each))
    return width, jobs // width


def _in_pool(
    runs: Sequence[CellRun], least_jobs: int, farm: Farm, fetcher: Fetcher
) -> Iterator[Outcome]:
    if not runs:
        return
    memory = max(run.cell.recipe.spec.build.memory_gb for run in runs)
    width, jobs = share_out(farm.settings.jobs or job_count(memory), len(runs), least_jobs)
    if width == 1:
        yield from (run.build_here(farm, fetcher) for run in runs)
        return
    stop, narrowed = Stop(), farm.with_settings(jobs=jobs)

    def build(run: CellRun) -> Outcome:
        with stop.governing():
            return run.build_here(narrowed, fetcher)

    pool = ThreadPoolExecutor(width)
    try:
        yield from (done.result() for done in as_completed([pool.submit(build, r) for r in runs]))
    finally:
        stop.request()
        pool.shutdown(cancel_futures=True)
