"""The GPU test stage: a bundle run here, or the results of one that ran elsewhere."""

import ctypes
import os
from pathlib import Path

from wheelfarm.errors import BuildError, InputError
from wheelfarm.evidence import GpuRecord, ResultFile
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.records import BuildRecord, Records
from wheelfarm.support import process
from wheelfarm.support.documents import read_json
from wheelfarm.testing.bundle import write_bundle
from wheelfarm.testing.verdict import judge
from wheelfarm.toolchain.provision import Provisioner

MAX_RESULT_BYTES = 64 << 20

# What the driver needs to find itself and the GPUs that the user may use.
_DRIVER_VARIABLES = ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value > 0
    )


def run_here(cell: Cell, build: BuildRecord, farm: Farm) -> GpuRecord:
    """In a new environment with the wheel's own torch, which a GPU machine need not have."""
    with farm.cache.scratch() as work:
        provisioner = Provisioner(farm, cell.target, work, None)
        venv = provisioner.provision(provisioner.lock(["pytest"])).make_venv(work / "test-venv")
        bundle, results = work / "bundle.pyz", work / "results.json"
        write_bundle([(cell, build)], farm, work, bundle)
        env = venv.environment | {k: os.environ[k] for k in _DRIVER_VARIABLES if k in os.environ}
        with farm.progress.task(f"Testing {cell}"):
            run = process.run([venv.python, bundle, "--output", results], env=env, cwd=work)
        if run.code:
            raise BuildError(f"The test runner failed:\n{run.tail()}", "Run again.")
        ((_, record),) = import_results(results, farm)
        return record


def import_results(path: Path, farm: Farm) -> list[tuple[BuildRecord, GpuRecord]]:
    """Record every result, or none if any is for bytes that this farm did not build."""
    hint = "Give the wheelfarm-results.json that a bundle from `wheelfarm test --export` wrote."
    if not path.is_file() or path.stat().st_size > MAX_RESULT_BYTES:
        raise InputError(f"{path} is not a file of at most {MAX_RESULT_BYTES >> 20} MiB.", hint)
    store = Records(farm)
    builds = {build.wheel.sha256: build for build in store.builds()}
    judged = []
    for evidence in read_json(path, ResultFile, hint).results:
        build = builds.get(evidence.sha256)
        if not build or not store.is_intact(build):
            raise InputError(
                f"{path} has a result for a {evidence.recipe} wheel with sha256 {evidence.sha256}, "
                "which this farm does not hold.",
                "Import it on the farm that exported the bundle, or export a new one.",
            )
        judged.append((build, judge(evidence, build.target, store.path_of(build.wheel))))
    for _, record in judged:
        store.add_gpu_test(record)
    return judged
