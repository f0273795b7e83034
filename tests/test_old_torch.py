"""As much of CUDA 11 as can be tried without its nvcc: simple-knn's host code on old torches."""

import pytest
from helpers.compilers import Workbench

from wheelfarm.matrix.selection import Selection, select
from wheelfarm.recipe.cells import cell_of
from wheelfarm.sources.fetch import Fetcher
from wheelfarm.sources.origin import origins
from wheelfarm.support.files import link_relatively
from wheelfarm.toolchain.conda import Conda
from wheelfarm.toolchain.provision import Provisioner

pytestmark = pytest.mark.matrix

# In place of simple_knn.cu, which holds the kernels.
NO_KERNELS = """
#include <cuda_runtime.h>
#include "simple_knn.h"
void SimpleKNN::knn(int, float3*, float*) {}
"""


@pytest.mark.parametrize(("torch", "python"), [("1.13", "3.7"), ("2.0", "3.10")])
def test_host_units_compile_link_and_run(provisioned, toolchain, tmp_path, torch, python):
    farm = provisioned.farm()
    (target,) = select(Selection((torch,), (), (python,), ("linux-x86_64",)))
    provisioner = Provisioner(farm, target, tmp_path, None)
    lock = provisioner.lock(["nvidia-cuda-nvcc-cu11==11.7.*"])  # only headers and ptxas
    old = provisioner.runtime(lock)
    old.compilers.symlink_to(Conda(farm, tmp_path, None).install("cuda-11.7", lock.compilers))
    link_relatively(old.tools, toolchain.tools.resolve())
    bench = Workbench(tmp_path / "bench", farm, target, lock, old, tmp_path / "store")
    cell = cell_of(farm.recipes(["simple-knn"])[0], target)
    Fetcher(farm).fetch(cell, origins(cell.recipe, farm, "fallback", None), tmp_path / "knn", None)

    files = {path.name: path.read_bytes() for path in (tmp_path / "knn").glob("*.*")}
    files["no_kernels.cpp"] = NO_KERNELS
    options = ("-w", "-DTORCH_EXTENSION_NAME=knn", "-D_GLIBCXX_USE_CXX11_ABI=0")
    units = {"ext.cpp": (), "spatial.cu": ("-Xcompiler",), "no_kernels.cpp": ()}
    for name, for_host in units.items():
        account, compiled = bench.compile(name, *options, *for_host, "-fPIC", files=files)
        assert account.startswith("compiled")
        (bench.source / f"build/{name}.o").write_bytes(compiled)
    libraries = (f"-L{bench.folder}/packages/torch/lib", "-lc10", "-ltorch_cpu", "-ltorch_python")
    linked = bench.run(
        "g++", "-shared", *(f"{name}.o" for name in units), *libraries, "-o", "knn.so"
    )
    assert linked.code == 0, linked.output
    called = bench.run("python", "-c", "import torch, knn; knn.distCUDA2(torch.ones(5, 3))")
    assert "RuntimeError: distCUDA2 needs a CUDA tensor, got one on cpu" in called.lines
