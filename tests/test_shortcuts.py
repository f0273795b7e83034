"""Which shortcut the launcher chooses, and that a cached object is never stale."""

import dataclasses
import itertools
import shlex
import shutil

import pytest
from helpers.compilers import Workbench
from helpers.projects import write_files
from hypothesis import given
from hypothesis import strategies as st

from wheelfarm.build.launcher.command import command
from wheelfarm.build.launcher.shortcuts import shortcut_for
from wheelfarm.build.launcher.unit import parse
from wheelfarm.build.shims import gencode_flags
from wheelfarm.toolchain.conda import Conda
from wheelfarm.toolchain.provision import Provisioner

needs_toolchain = pytest.mark.toolchain

KERNEL = """
#include "value.h"
#if __CUDA_ARCH__ == 860
#include "older_gpu.h"
#define LOCAL 1
#else
#define OLDER 0
#define LOCAL 0
#endif
#ifndef FLAG
#define FLAG 0
#endif
__global__ void fill(int* out) { *out = VALUE + OLDER + LOCAL + FLAG; }
"""
PROJECT = {"k.cu": KERNEL, "second/value.h": "#define VALUE 1", "older_gpu.h": "#define OLDER 1"}
SEARCH = ("-I../first", "-I../second")
OPTIONS = [["-DA=1"], ["-I/a b"], ["-isystem", "/b"], ["-Xcompiler", "-O1"], ["-O3"], ["-UA"]]


@given(st.lists(st.sampled_from(OPTIONS)), st.randoms())
def test_a_command_survives_being_taken_apart(options, random):
    groups = list(options)
    for group in (["-c"], ["a.cu"], ["-o", "a.o"], ["-MMD"], ["-MF", "deps"]):
        groups.insert(random.randint(0, len(groups)), group)
    rebuilt = parse(["nvcc", *itertools.chain(*groups)]).command
    files = ["-MD", "-MF", "deps", "-c", "a.cu", "-o", "a.o"]
    assert rebuilt == ["nvcc", *itertools.chain(*options), *files]


@pytest.mark.parametrize(
    "extra",
    [
        "b.cu",
        "@more",
        "-Xcompiler -I/x",
        "-Xcompiler=-O2,-include,x",
        "--pre-include=x",
        "-iquote.",
        "-I/a,/b",
        "--options-file=x",
        "-x cu",
        "-E",
        "-fprofile-use",
        "--unknown value",
        "-o b.o",
    ],
)
def test_a_command_with_inputs_out_of_sight_is_left_alone(extra):
    assert parse(shlex.split("nvcc -c a.cu -o a.o"))
    assert parse(shlex.split(f"nvcc -c a.cu -o a.o {extra}")) is None


def test_ptx_is_shared_only_from_turing_on(target):
    flags = gencode_flags(dataclasses.replace(target, archs=("6.0", "8.0", "9.0")), ptx_once=True)
    assert [flag.removeprefix("-gencode=arch=compute_") for flag in flags] == [
        *("60,code=sm_60", "80,code=sm_80", "80,code=sm_90", "80,code=compute_80")
    ]


@pytest.fixture(scope="module")
def make_bench(provisioner, toolchain, target, tmp_path_factory):
    def make(store, target=target, lock=None, **options):
        folder, lock = tmp_path_factory.mktemp("bench"), lock or provisioner.lock([])
        return Workbench(folder, provisioner.farm, target, lock, toolchain, store, **options)

    return make


@pytest.fixture
def bench(make_bench, tmp_path):
    return make_bench(tmp_path / "store")


@pytest.fixture(scope="module")
def chooser(make_bench, tmp_path_factory):
    return make_bench(tmp_path_factory.mktemp("store"), sandboxed=False)


TORCH = "#include <torch/extension.h>\n"
HOST, EVERY_PYTHON, EVERY_TORCH = "as C++", "for every Python", "for every torch"
MODULE = TORCH + "PYBIND11_MODULE(a, m) {}\n"
TENSORS, FRONT_END, SIGNATURES, BINDINGS = (
    f"torch's {name} only" for name in ("tensors", "front-end", "signatures", "bindings")
)


@needs_toolchain
@pytest.mark.parametrize(
    ("name", "code", "options", "taken"),
    [
        ("a.cu", TORCH, "", [HOST, TENSORS, EVERY_PYTHON]),
        ("a.cu", TORCH, "-O3 --use_fast_math -Xcompiler -fPIC", [HOST, TENSORS, EVERY_PYTHON]),
        ("a.cu", TORCH + "__global__ void f();", "", [TENSORS, EVERY_PYTHON]),
        ("a.cu", "__glo\\\nbal__ void f();", "", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", '#if 0\n#include "kernel.h"\n#endif', "", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", "#ifdef __CUDACC__\n#endif", "", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", "#include <thrust/sort.h>", "", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", "float x = min(1.f, 2.f);", "", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", "KERNEL void f();", "-DKERNEL=__global__", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", "", "--default-stream per-thread", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", "", "-rdc=true", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", "#include <cublas_v2.h>", "", [HOST, EVERY_PYTHON]),
        ("a.cpp", TORCH + "torch::autograd::Variable v;", "", [FRONT_END, EVERY_PYTHON]),
        ("a.cpp", TORCH + "#ifdef TORCH_MODULE\n#endif", "", [FRONT_END, EVERY_PYTHON]),
        ("a.cpp", TORCH + "// for PyTorch", "", [TENSORS, EVERY_PYTHON]),
        ("a.cpp", MODULE + "torch::Tensor f(at::Tensor x) { return x.sum(); }", "", [SIGNATURES]),
        ("a.cpp", MODULE + "auto x = torch::zeros({1});", "", [BINDINGS]),
        ("a.cpp", MODULE + "auto f(at::Tensor x) { return sum(x); }", "", [BINDINGS]),
        ("a.cpp", TORCH + "#include <pybind11/stl.h>", "", [SIGNATURES]),
        ("a.cpp", TORCH + "#if PY_MINOR_VERSION > 11\n#endif", "", [SIGNATURES]),
        ("a.cpp", TORCH + "py::class_<torch::nn::Module> c;", "", []),
        ("a.cpp", "#if __has_include(<Python.h>)\n#endif", "", [EVERY_TORCH]),
        ("a.cpp", "#include NAME", "", None),
        ("a.cpp", 'asm(".incbin \\"data\\"");', "", None),
    ],
)
def test_which_shortcuts_are_taken(chooser, name, code, options, taken):
    write_files(chooser.source, {name: code, "kernel.h": "__global__ void f();"})
    words = [*chooser.includes, *options.split(), "-c", str(chooser.source / name), "-o", "a.o"]
    settings = chooser.settings
    unit = parse(command("nvcc" if name.endswith(".cu") else "c++", words, settings))
    shortcut = shortcut_for(unit, settings, settings["shortcuts"])
    assert (shortcut and shortcut.taken) == taken


@needs_toolchain
@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"second/value.h": "#define VALUE 2"}, ()),
        ({"k.cu": KERNEL.replace("LOCAL 1", "LOCAL 2")}, ()),
        ({"older_gpu.h": "#define OLDER 2"}, ()),
        ({"first/value.h": "#define VALUE 2"}, ()),
        ({"second/cmath": "#define FLAG 2\n#include_next <cmath>"}, ()),
        ({}, ("-DFLAG=2",)),
    ],
    ids=["header", "one GPU's branch", "one GPU's header", "new header", "shadow", "flag"],
)
def test_a_change_is_compiled_anew(bench, files, options):
    write_files(bench.source, PROJECT | {"first/other.h": ""})
    (_, before), (again, same) = (bench.compile("k.cu", *SEARCH) for _ in range(2))
    assert (again.split(";")[0], same) == ("reused", before)
    account, after = bench.compile("k.cu", *SEARCH, *options, files=files)
    assert (account.split(";")[0], after != before) == ("compiled", True)


@needs_toolchain
def test_another_toolkit_or_architecture_is_compiled_anew(make_bench, provisioner, tmp_path):
    older = dataclasses.replace(provisioner.target, torch="2.8", cuda="12.8")
    pinned = Provisioner(provisioner.farm, older, tmp_path, None).lock([]).compilers
    compilers = Conda(provisioner.farm, tmp_path, None).install("cuda-12.8", pinned)
    lock = provisioner.lock([]).model_copy(update={"compilers": pinned})
    benches = [
        make_bench(tmp_path / "store"),
        make_bench(tmp_path / "store", lock=lock, compilers=compilers),
        make_bench(tmp_path / "store", dataclasses.replace(provisioner.target, archs=("8.6",))),
    ]
    objects = [bench.compile("k.cu", *SEARCH, files=PROJECT)[1] for bench in benches]
    assert len(set(objects)) == 3
    dumps = [b.run(b.sandbox.toolchain.cuda_tool("cuobjdump"), "-ptx", "unit.o") for b in benches]
    assert [".version 8.7" in dump.output for dump in dumps] == [False, True, False]


@needs_toolchain
def test_the_string_abi_is_never_mixed(bench):
    files = {"s.cpp": "#include <string>\nstd::string name() { return {}; }"}
    for abi, account in ((1, "compiled"), (0, "compiled"), (1, "reused"), (0, "reused")):
        said, compiled = bench.compile("s.cpp", f"-D_GLIBCXX_USE_CXX11_ABI={abi}", files=files)
        assert (said.split(";")[0], b"cxx11" in compiled) == (account, bool(abi))


@needs_toolchain
def test_only_objects_without_torch_serve_another_torch(
    make_bench, provisioner, toolchain, tmp_path
):
    """The other torch is this one with another version in its header."""
    header, other = "torch/include/torch/headeronly/version.h", tmp_path / "packages"
    text = (toolchain.packages / header).read_text().replace("MINOR 11", "MINOR 77")
    write_files(other, {header: text})
    lock = provisioner.lock([])
    relocked = lock.packages.model_copy(update={"pins": {"torch==2.77.0": []}})
    first = make_bench(tmp_path / "store")
    second = make_bench(
        tmp_path / "store", lock=lock.model_copy(update={"packages": relocked}), packages=other
    )
    code = "#include <torch/headeronly/version.h>\nint minor = TORCH_VERSION_MINOR;"
    files = PROJECT | {"v.cpp": code}
    kernels = [bench.compile("k.cu", *SEARCH, files=files) for bench in (first, second)]
    assert [account.split(";")[0] for account, _ in kernels] == ["compiled", "reused"]
    assert first.compile("v.cpp")[1] != second.compile("v.cpp")[1]


@needs_toolchain
def test_a_shortcut_that_fails_falls_back(bench):
    code = "float root(float x) { return rsqrtf(x); }"  # only nvcc declares it
    account, compiled = bench.compile("r.cu", files={"r.cu": code})
    assert account.startswith("plain, as this failed")
    assert b"root" in compiled


@needs_toolchain
def test_flags_in_the_environment_bypass_the_cache(bench):
    _, before = bench.compile("k.cu", *SEARCH, files=PROJECT)
    account, after = bench.compile("k.cu", *SEARCH, NVCC_APPEND_FLAGS="-DFLAG=5")
    assert (account.startswith("plain"), after != before) == (True, True)


@needs_toolchain
def test_a_damaged_store_changes_no_byte(bench, tmp_path):
    _, before = bench.compile("k.cu", *SEARCH, files=PROJECT)
    for path in filter(lambda path: path.is_file(), (tmp_path / "store").rglob("*")):
        path.write_bytes(path.read_bytes()[:-9])
    assert bench.compile("k.cu", *SEARCH)[1] == before
    for path in (tmp_path / "store").iterdir():
        shutil.rmtree(path, ignore_errors=True)
    write_files(tmp_path / "store", dict.fromkeys([*"0123456789abcdef", "lock"], ""))
    assert bench.compile("k.cu", *SEARCH)[1] == before


@needs_toolchain
def test_without_a_sandbox_objects_are_shared_but_not_with_sandboxed_builds(make_bench, tmp_path):
    benches = [make_bench(tmp_path / "store", sandboxed=each) for each in (False, False, True)]
    accounts = [bench.compile("k.cu", *SEARCH, files=PROJECT)[0] for bench in benches]
    assert [account.split(";")[0] for account in accounts] == ["compiled", "reused", "compiled"]
