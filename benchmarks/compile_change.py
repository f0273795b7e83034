"""CPU time and memory of the farm's builds, with this checkout and another. About 9 CPU-minutes.

    python benchmarks/compile_change.py OTHER_CHECKOUT NEW_FOLDER

Each checkout builds simple-knn and the rasterizer, one compiler at a time, from an empty compile
cache. Memory is the peak of the sum over all of a build's processes.
"""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
from stock import Cost, wait_for

from wheelfarm.matrix.selection import Selection, select
from wheelfarm.stages.toolchain.provision import Provisioner
from wheelfarm.support.progress import Progress
from wheelfarm.workflows.farm import Farm

RECIPES = ("simple-knn", "diff-gaussian-rasterization")
TORCH, PYTHON, ARCHS = "2.11", "3.12", ("8.6", "9.0")

other, root = (Path(word).resolve() for word in sys.argv[1:])
checkouts = {"other": other, "this": Path(__file__).resolve().parents[1]}
root.mkdir()
os.environ["WHEELFARM_HOME"] = str(root / "provisioned")
farm = Farm.from_environment(Progress())
for target in select(Selection((TORCH,), (), (PYTHON,), ("linux-x86_64",), ARCHS)):
    with farm.cache.scratch() as work:
        provisioner = Provisioner(farm.toolchains, target, work, None)
        provisioner.provision(provisioner.lock([]))
# Surveys of torch's headers serve the shortcuts, so both sides pay for their own.
for survey in farm.cache.probes.glob("headers-*"):
    survey.unlink()


def cost_of(command: list[str], env: dict[str, str], log: Path) -> Cost:
    with log.open("a") as stream:
        child = subprocess.Popen(command, env=env, stdout=stream, stderr=stream)
    build, peak = psutil.Process(child.pid), 0
    while build.status() != psutil.STATUS_ZOMBIE:
        with suppress(psutil.Error):
            processes = [build, *build.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in processes))
        time.sleep(0.1)
    return Cost(wait_for(child, log).seconds, peak / 2**20)


def builds(side: str) -> list[Cost]:
    home = root / side
    shutil.copytree(farm.home / "locks", home / "locks")
    env = os.environ | {
        "PYTHONPATH": str(checkouts[side] / "src"),
        "WHEELFARM_HOME": str(home),
        "WHEELFARM_COMPILE_CACHE": str(home / "compiled"),
    }
    build = [sys.executable, "-m", "wheelfarm", "build", "--sources", "fallback"]
    cell = ["--torch", TORCH, "--arch", ",".join(ARCHS), "--jobs", "1", "--python", PYTHON]
    return [cost_of([*build, name, *cell], env, home / "log") for name in RECIPES]


# Side by side, so that both meet the same load.
with ThreadPoolExecutor(2) as pool:
    before, after = pool.map(builds, checkouts)
print(f"{'':44}{'other':>7}{'this':>7}  this/other")
for name, *costs in zip(RECIPES, before, after, strict=True):
    for unit, old, new in zip(("CPU-seconds", "MB"), *costs, strict=True):
        print(f"{f'{name}, {unit}':44}{old:7.0f}{new:7.0f}{new / old:12.2f}")
