"""The builds that compile_cost.py times, and that same_kernels.py checks."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from wheelfarm.matrix.selection import Selection, select
from wheelfarm.recipe.cells import Cell, cell_of
from wheelfarm.recipe.library import bundled_folder
from wheelfarm.support.progress import Progress
from wheelfarm.workflows.farm import Farm

Stack = tuple[str, str]  # torch and Python
FIRST, NEXT_TORCH, NEXT_PYTHON = ("2.11", "3.12"), ("2.12", "3.12"), ("2.11", "3.13")
STEPS = {"first cell": FIRST, "next torch": NEXT_TORCH, "next Python": NEXT_PYTHON}
MATRIX = [(t, p) for t in ("2.11", "2.12", "2.13") for p in ("3.12", "3.13", "3.11")]


class Work(NamedTuple):
    recipes: tuple[str, ...]
    archs: tuple[str, ...]  # none for the farm's default
    stacks: list[Stack]


# The slowest comes first, so that no core idles at the end.
FIVE = ("pointnet2-ops", "simple-knn", "diff-gaussian-rasterization")
FIVE += ("fused-ssim", "multiscaledeformableattention")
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


def farm_in(root: Path) -> Farm:
    """Return the farm that holds the locks and recipes of all builds in this folder."""
    if not (joined := root / "provisioned/recipes/pointnext-emd").exists():
        shutil.copytree(bundled_folder() / joined.name, joined)
        with (joined / "recipe.toml").open("a") as stream:
            stream.write(JOIN_THE_FILES)
    os.environ["WHEELFARM_HOME"] = str(root / "provisioned")
    return Farm.from_environment(Progress())


def cell_in(farm: Farm, work: str, recipe: str, stack: Stack) -> Cell:
    selection = Selection(stack[:1], ("13.0",), stack[1:], ("linux-x86_64",), WORK[work].archs)
    return cell_of(farm.library.load([recipe])[0], select(selection)[0])
