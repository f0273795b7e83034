"""CPU time of the farm against stock pip, also with ccache and sccache. About 8 CPU-hours.

    python benchmarks/compile_cost.py FOLDER [--work NAME...] [--sides NAME...]

The folder keeps the logs and the wheels, which same_kernels.py and kernel_time.py compare. It also
keeps each finished series of builds, so the same command continues an interrupted run.
"""

import argparse
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from compile_work import FIRST, MATRIX, NEXT_PYTHON, STEPS, WORK, Stack, cell_in, farm_in
from stock import Cost, cost_of, stock_build

from wheelfarm.recipe.cells import Cell
from wheelfarm.stages.toolchain.provision import Provisioner

SIDES = ("stock", "ccache", "sccache", "farm")


class Series(NamedTuple):
    """One recipe's builds on one side, in order, starting from an empty cache."""

    work: str
    side: str
    recipe: str

    @property
    def folder(self) -> Path:
        return root.joinpath(*self)

    @property
    def stacks(self) -> list[Stack]:
        """The cells to build. Long baselines are built for the first torch only, and multiplied."""
        stacks = WORK[self.work].stacks
        if self.side == "farm" or self.work == "one-file":
            return stacks
        if self.side == "stock":
            return [FIRST]
        return [FIRST, NEXT_PYTHON] if self.work == "matrix" else stacks

    def cell(self, stack: Stack) -> Cell:
        return cell_in(farm, self.work, self.recipe, stack)


def provision(cell: Cell) -> None:
    with farm.cache.scratch() as work:
        provisioner = Provisioner(farm.toolchains, cell.target, work, None)
        provisioner.provision(provisioner.lock(cell.recipe.spec.dependencies))


def farm_build(series: Series, stack: Stack, wheels: Path) -> Cost:
    home = series.folder / "home"
    if not home.exists():
        shutil.copytree(farm.home, home)
    env = os.environ | {"WHEELFARM_HOME": str(home), "WHEELFARM_COMPILE_CACHE": f"{home}/compiled"}
    command = [sys.executable, "-m", "wheelfarm", "build", series.recipe, "--sources", "fallback"]
    command += ["--torch", stack[0], "--cuda", "13.0", "--python", stack[1], "--jobs", "1"]
    command += ["--arch", ",".join(series.cell(stack).target.archs)]
    built = "wheels/*/*+torch.*.whl"  # the others are its dependencies
    before = set(home.glob(built))
    cost = cost_of([*command], env, series.folder / "log")
    (wheel,) = set(home.glob(built)) - before
    shutil.copy(wheel, wheels)
    return cost


def measure(series: Series) -> None:
    shutil.rmtree(series.folder, ignore_errors=True)
    costs = []
    for stack in series.stacks:
        (wheels := series.folder / "-".join(stack)).mkdir(parents=True)
        if series.side == "farm":
            costs.append(farm_build(series, stack, wheels))
        else:
            wrapper = "" if series.side == "stock" else series.side
            costs.append(stock_build(series.cell(stack), farm, series.folder, wrapper, wheels))
    (series.folder / "costs.json").write_text(json.dumps(costs))


def cost_in(series: Series, stack: Stack) -> Cost | None:
    if not (series.folder / "costs.json").exists():
        return None
    costs = [Cost(*each) for each in json.loads((series.folder / "costs.json").read_text())]
    like = FIRST if stack[1] == FIRST[1] else NEXT_PYTHON
    measured = next(each for each in (stack, like, FIRST) if each in series.stacks)
    return costs[series.stacks.index(measured)]


def print_row(label: str, work: str, stacks: list[Stack]) -> None:
    totals = {}
    for side in SIDES:
        costs = [cost_in(Series(work, side, r), s) for r in WORK[work].recipes for s in stacks]
        if len(known := list(filter(None, costs))) == len(costs):
            totals[side] = Cost(sum(c.seconds for c in known), max(c.megabytes for c in known))
    columns = []
    for side in SIDES:
        if cost := totals.get(side):
            ratio = f"{totals['stock'].seconds / cost.seconds:.1f}x" if "stock" in totals else ""
            columns.append(f"{cost.seconds:.0f} s {ratio} {cost.megabytes:.0f} MB")
        else:
            columns.append("not run")
    print(f"{label:24}", *(f"{column:>24}" for column in columns))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
parser.add_argument("--jobs", type=int, default=min(4, len(os.sched_getaffinity(0))))
arguments = parser.parse_args()
root = arguments.folder.resolve()
farm = farm_in(root)

wanted = [Series(w, s, r) for w in arguments.work for s in arguments.sides for r in WORK[w].recipes]
pending = [series for series in wanted if not (series.folder / "costs.json").exists()]
for series in pending:
    for stack in series.stacks:
        provision(series.cell(stack))
if any(series.side == "farm" for series in pending):
    # Surveys of torch's headers serve the shortcuts, so they are counted as compile time.
    for survey in farm.cache.probes.glob("headers-*"):
        survey.unlink()
# One compiler for each build and one build for each core, so that all sides meet the same load.
with ThreadPoolExecutor(arguments.jobs) as pool:
    list(pool.map(measure, pending))

print(f"{'':24}", *(f"{side:>24}" for side in SIDES))
for name in arguments.work:
    if name == "matrix":
        print_row("five recipes, nine cells", name, MATRIX)
    else:
        for step, stack in STEPS.items():
            if stack in WORK[name].stacks:
                print_row(f"{name}, {step}", name, [stack])
