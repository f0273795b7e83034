"""CPU time of the farm against stock pip, also with ccache and sccache. About 3 CPU-hours.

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

from stock import Cost, cost_of, stock_build

from wheelfarm.matrix.selection import Selection, select
from wheelfarm.recipe.cells import Cell, cell_of
from wheelfarm.recipe.library import bundled_folder
from wheelfarm.stages.toolchain.provision import Provisioner
from wheelfarm.support.progress import Progress
from wheelfarm.workflows.farm import Farm

Stack = tuple[str, str]  # torch and Python
FIRST, NEXT_TORCH, NEXT_PYTHON = ("2.11", "3.12"), ("2.12", "3.12"), ("2.11", "3.13")
STEPS = {"first cell": FIRST, "next torch": NEXT_TORCH, "next Python": NEXT_PYTHON}
MATRIX = [(t, p) for t in ("2.11", "2.12", "2.13") for p in ("3.12", "3.13", "3.11")]
SIDES = ("stock", "ccache", "sccache", "farm")


class Work(NamedTuple):
    recipes: tuple[str, ...]
    archs: tuple[str, ...]  # none for the farm's default
    stacks: list[Stack]


FIVE = ("simple-knn", "diff-gaussian-rasterization", "fused-ssim")
FIVE += ("multiscaledeformableattention", "pointnet2-ops")
WORK = {
    "gsplat": Work(("gsplat",), ("8.6", "9.0", "12.0"), [FIRST, NEXT_TORCH]),
    "one-file": Work(
        ("pointnext-emd",), ("7.5", "8.0", "8.6", "8.9", "9.0", "12.0"), [*STEPS.values()]
    ),
    "matrix": Work(FIVE, (), MATRIX),
}
# No bundled recipe keeps kernels and bindings in one file, so this one's two files are joined.
JOIN_THE_FILES = """
[[edits]]
file = "setup.py"
find = "'cuda/emd.cpp',"
replace = ""

[[edits]]
file = "cuda/emd_kernel.cu"
find = "#include <ATen/ATen.h>"
replace = '''#include <ATen/ATen.h>
#include "emd.cpp"'''
"""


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
        """A stock build costs the same in each cell, and a cached one in each cell of a kind."""
        stacks = WORK[self.work].stacks
        if self.side == "farm":
            return stacks
        return [FIRST] if self.side == "stock" else [s for s in STEPS.values() if s in stacks]

    def cell(self, stack: Stack) -> Cell:
        archs = WORK[self.work].archs
        (target,) = select(Selection(stack[:1], ("13.0",), stack[1:], ("linux-x86_64",), archs))
        return cell_of(farm.library.load([self.recipe])[0], target)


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
    before = set(home.glob("wheels/**/*.whl"))
    cost = cost_of([*command], env, series.folder / "log")
    (wheel,) = set(home.glob("wheels/**/*.whl")) - before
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
    like = NEXT_TORCH if stack[1] == FIRST[1] else NEXT_PYTHON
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
if not (joined := root / "provisioned/recipes/pointnext-emd").exists():
    shutil.copytree(bundled_folder() / joined.name, joined)
    with (joined / "recipe.toml").open("a") as stream:
        stream.write(JOIN_THE_FILES)
os.environ["WHEELFARM_HOME"] = str(root / "provisioned")
farm = Farm.from_environment(Progress())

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
