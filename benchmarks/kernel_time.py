"""Kernel time and test results of the farm's wheels against the stock build's, on a GPU.

    python benchmarks/kernel_time.py STOCK_WHEELS FARM_WHEELS RECIPE...

Each folder holds one wheel of each recipe. It needs torch, pytest and the recipes' dependencies.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import torch
from kernel_workloads import RECIPES, WORKLOADS

ROUNDS, CALLS = 3, 30


def kernel_milliseconds(work: Callable[[], object]) -> float:
    """As the GPU reports it, without the host's time between kernels."""
    for _ in range(5):
        work()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(CALLS):
            work()
        torch.cuda.synchronize()
    return sum(event.self_device_time_total for event in profile.key_averages()) / CALLS / 1000


def python_with(site: Path, *arguments: str | Path) -> str:
    """Both builds have the same module names, so each needs a process of its own."""
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    command, env = [sys.executable, *arguments], os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True).stdout


def outcomes_of_tests(site: Path, recipe: str) -> dict[str, str]:
    report, folder = site.with_suffix(f".{recipe}.xml"), RECIPES / recipe
    listed = tomllib.loads((folder / "recipe.toml").read_text())["tests"]["gpu"]
    files = [folder / name for name in listed if (folder / name).exists()]
    options = ("-c", os.devnull, "-p", "no:cacheprovider", f"--junitxml={report}")
    # A stock wheel finds torch's libraries only after torch is imported.
    python_with(site, "-c", "import pytest, torch; pytest.main()", *options, *files)
    cases = ElementTree.parse(report).iter("testcase")
    return {case.attrib["name"]: case[0].tag if len(case) else "passed" for case in cases}


def compare(folders: list[str], recipes: list[str], scratch: Path) -> None:
    sites = [scratch / "stock", scratch / "farm"]
    for folder, site in zip(folders, sites, strict=True):
        for wheel in Path(folder).glob("*.whl"):
            zipfile.ZipFile(wheel).extractall(site)
    timed = (__file__, "--time", *recipes)
    rounds = [[json.loads(python_with(site, *timed)) for site in sites] for _ in range(ROUNDS)]
    for name in rounds[0][0]:
        stock, farm = (statistics.median(each[side][name] for each in rounds) for side in (0, 1))
        print(f"{name:56} stock {stock:8.3f} ms  farm {farm:8.3f} ms  ratio {farm / stock:.3f}")
    for recipe in recipes:
        theirs, ours = (outcomes_of_tests(site, recipe) for site in sites)
        differing = sorted(name for name in {*theirs, *ours} if theirs.get(name) != ours.get(name))
        print(f"{recipe}: {dict(Counter(ours.values()))}; for stock, these differ: {differing}")


if sys.argv[1] == "--time":
    torch.manual_seed(0)
    named = ((recipe, *each) for recipe in sys.argv[2:] for each in WORKLOADS[recipe]().items())
    print(json.dumps({f"{r}, {name}": kernel_milliseconds(work) for r, name, work in named}))
else:
    with tempfile.TemporaryDirectory() as scratch:
        compare(sys.argv[1:3], sys.argv[3:], Path(scratch))
