"""A kernel is reused exactly when another torch or Python changes nothing that it uses."""

import dataclasses
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from helpers.compilers import Workbench, linked_into, machine_code
from helpers.projects import write_files, write_recipe

from wheelfarm.recipe.cells import cell_of
from wheelfarm.recipe.library import load_recipe
from wheelfarm.stages.compile.launcher.config import STEP_SETTINGS, STEPS_PROGRAM
from wheelfarm.stages.compile.launcher.store import Store, digest
from wheelfarm.stages.compile.stage import compile_wheel
from wheelfarm.stages.isolation.choice import local_sandbox
from wheelfarm.stages.isolation.landlock import Landlock
from wheelfarm.stages.isolation.sandbox import Sandbox
from wheelfarm.stages.sources.fetch import SourceTree
from wheelfarm.stages.sources.origin import Origin
from wheelfarm.support.progress import Progress

needs_toolchain = pytest.mark.toolchain

# A torch of one header compiles in a moment.
HEADER = """
#include <cassert>
namespace at {
struct Pair { float first; float second; };
constexpr int kThreads = 64;
constexpr double kScale = 0.1;
constexpr float kBias = 0.3f;
inline __device__ float twice(double x) { return 2 * x; }
inline __device__ float tuned(float x) {
#if __CUDA_ARCH__ == 860
  return x + 86;
#else
  return x;
#endif
}
inline __device__ float sum(const float* x, int n) {
  float total = 0;
#pragma unroll 2
  for (int i = 0; i < n; i++) total += x[i];
  return total;
}
inline int on_the_host() { return 1; }
}
"""
KERNEL = """
#include <at.h>
template <class T> __global__ void __launch_bounds__(at::kThreads) k(T* out, at::Pair* in, int n) {
  assert(n > 0);
  out[0] = at::twice(in->second) + at::tuned(out[1] * at::kBias) + at::sum(out, n) * at::kScale;
}
int launch(float* out) { k<<<1, 1>>>(out, nullptr, 1); return at::on_the_host(); }
"""
BOTH = "kernels reused for 2 of 2 architectures"


@pytest.fixture(scope="module")
def make_bench(provisioner, toolchain, target, tmp_path_factory):
    lock = provisioner.lock([])
    lock = lock.model_copy(
        update={"packages": lock.packages.model_copy(update={"pins": {"torch==2.78.0": []}})}
    )

    def make(store, header=HEADER, archs=target.archs, **options):
        folder, packages = tmp_path_factory.mktemp("bench"), tmp_path_factory.mktemp("torch")
        write_files(packages, {"torch/include/at.h": header})
        chosen = dataclasses.replace(target, archs=archs)
        return Workbench(
            folder, provisioner.store, chosen, lock, toolchain, store, packages=packages, **options
        )

    return make


@pytest.fixture(scope="module")
def warm(make_bench, tmp_path_factory):
    """A store that holds KERNEL for HEADER, and that object's machine code."""
    store = tmp_path_factory.mktemp("store")
    bench = make_bench(store)
    account, _ = bench.compile("k.cu", files={"k.cu": KERNEL})
    assert account.startswith("compiled; headers pruned; for")
    return store, bench.machine_code()


def changed(old, new):
    assert old in HEADER
    return HEADER.replace(old, new)


@needs_toolchain
def test_a_torch_that_changes_nothing_for_the_gpu_gets_the_bytes_of_a_cold_cache(
    make_bench, warm, tmp_path
):
    unused = 'inline __device__ void a() { assert(!"a"); }\ninline __device__ void n() { a(); }'
    header = changed("return 1;", "return 2;").replace("struct Pair", f"{unused}\nstruct Pair")
    bench, cold = make_bench(warm[0], header), make_bench(tmp_path / "store", header)
    account, reused = bench.compile("k.cu", "-std=c++20", files={"k.cu": KERNEL})
    assert BOTH in account
    assert cold.compile("k.cu", "-std=c++20", files={"k.cu": KERNEL})[1] == reused
    bench.compile("k.cu", "-std=c++20", NVCC_APPEND_FLAGS="-DPLAIN")
    assert bench.machine_code() == warm[1]


@needs_toolchain
@pytest.mark.parametrize(
    ("old", "new", "archs"),
    [
        ("return 2 * x", "return 3 * x", {"sm_86", "sm_90"}),
        ("float first;", "double first;", {"sm_86", "sm_90"}),
        ("x + 86", "x + 87", {"sm_86"}),
        ("  return x;", "  return -x;", {"sm_90"}),
        ("0.1;", "0.10000000000000002;", {"sm_86", "sm_90"}),
        ("0.3f", "0.30000004f", {"sm_86", "sm_90"}),
        ("unroll 2", "unroll 1", {"sm_86", "sm_90"}),
        ("inline int", "inline __device__ float twice(float) { return 0; }\ninline int", None),
        ("struct Pair { float first;", "#pragma pack(1)\nstruct Pair { char first;", None),
    ],
    ids=["function", "layout", "8.6", "9.0", "double", "float", "pragma", "overload", "packing"],
)
def test_a_change_that_a_kernel_uses_is_compiled(make_bench, warm, old, new, archs):
    bench = make_bench(warm[0], changed(old, new))
    account, _ = bench.compile("k.cu", files={"k.cu": KERNEL})
    ours = bench.machine_code()
    differing = {arch for (arch, kernel), code in ours.items() if code != warm[1][arch, kernel]}
    assert differing == (archs or {"sm_86", "sm_90"})
    assert ("reused for 1 of 2" in account) == (len(differing) == 1)
    assert bench.compile("k.cu", NVCC_APPEND_FLAGS="-DPLAIN")[0].startswith("plain")
    assert bench.machine_code() == ours


@needs_toolchain
@pytest.mark.parametrize("setting", ["__maxnreg__(8 * N)", "__launch_bounds__(64, 1, N)"])
def test_a_setting_that_the_fingerprint_cannot_see_forbids_reuse(make_bench, tmp_path, setting):
    files = {"r.cu": f"#include <at.h>\n__global__ void {setting} k() {{}}"}
    headers = ("constexpr int N = 5;", "constexpr int N = 6;")
    first, second = (make_bench(tmp_path / "store", header, ("9.0",)) for header in headers)
    assert first.compile("r.cu", files=files)[1] != second.compile("r.cu", files=files)[1]


@needs_toolchain
def test_a_kernel_with_the_standard_librarys_range_checks_is_reused(make_bench, tmp_path):
    kernel = "__global__ void checked(std::array<float, 4>* a, int i) { a->at(i) = 1; }"
    files = {"k.cu": f"#include <array>\n{KERNEL}{kernel}\n"}
    make_bench(tmp_path).compile("k.cu", "--expt-relaxed-constexpr", files=files)
    bench = make_bench(tmp_path, changed("return 1;", "return 2;"))
    assert BOTH in bench.compile("k.cu", "--expt-relaxed-constexpr", files=files)[0]
    ours = bench.machine_code()
    bench.compile("k.cu", "--expt-relaxed-constexpr", NVCC_APPEND_FLAGS="-DPLAIN")
    assert bench.machine_code() == ours


@needs_toolchain
def test_fewer_architectures_reuse_their_kernels(make_bench, warm):
    account, _ = make_bench(warm[0], archs=("8.6",)).compile("k.cu", files={"k.cu": KERNEL})
    assert "kernels reused for 1 of 1" in account


@needs_toolchain
def test_kernels_are_reused_where_each_build_has_its_own_path(make_bench, tmp_path):
    headers = (HEADER, changed("return 1;", "return 2;"))
    benches = [make_bench(tmp_path / "store", header, kind=Landlock) for header in headers]
    assert BOTH in [bench.compile("k.cu", files={"k.cu": KERNEL})[0] for bench in benches][1]


@needs_toolchain
def test_a_kernel_that_only_torchs_host_code_starts_is_not_lost(make_bench, tmp_path):
    header = """
        template <class T> __global__ void fill(T* x) { *x = 7; }
        template <class T> void start(T* x) { fill<<<1, 1>>>(x); }
        inline void fill_floats(float* x) { start(x); }
    """
    bench = make_bench(tmp_path / "store", header, ("9.0",))
    code = "#include <at.h>\nvoid f(float* x) { fill_floats(x); }"
    assert "not pruned" in bench.compile("f.cu", files={"f.cu": code})[0]
    assert list(bench.machine_code()) == [("sm_90", "_Z4fillIfEvPT_")]


@needs_toolchain
def test_pruned_code_does_what_the_whole_does(make_bench, tmp_path):
    """The standard library finds much by overloads, concepts and specializations."""
    code = """
        #include <bits/stdc++.h>
        static_assert(std::ranges::count(std::string_view("abb"), 'b') == 2);
        static_assert(std::ranges::contiguous_range<std::vector<int>>);
        static_assert(std::pair(1, 2) < std::pair(1, 3));
        double result() {
          std::unordered_map<std::string, std::variant<int, std::string>> map{{"a", 2}};
          std::ostringstream text;
          for (auto& [key, value] : map) std::visit([&](auto each) { text << each; }, value);
          return std::stod(text.str()) + std::abs(std::complex(3.0, 4.0));
        }
    """
    account, result = make_bench(tmp_path / "store").result_of("s.cpp", code, "-std=c++20")
    assert ("headers pruned" in account, result) == (True, "7")


REAL_PROJECT = {
    "LICENSE": "MIT",
    "setup.py": """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
modules = [CUDAExtension("k", ["k.cu"])]
setup(name="k", ext_modules=modules, cmdclass={"build_ext": BuildExtension})
""",
    "k.cu": """
#include <ATen/ceil_div.h>
#include <c10/util/complex.h>
extern "C" __global__ void function(int* x) { *x = at::ceil_div(*x, 7); }
extern "C" __global__ void layout(float* x, c10::complex<float>* z) { *x = z->imag(); }
extern "C" __global__ void branch(unsigned* x) { *x = CUDA_MAX_THREADS_PER_SM; }
""",
}
# Each is made on top of those before it.
REAL_CHANGES = [
    ("ATen/ceil_div.h", "(a + b - 1) / b", "(a + b - 2) / b"),
    ("torch/headeronly/util/complex.h", "  T real_ = T(0);", "  T gap[2] = {}; T real_ = T(0);"),
    ("torch/headeronly/macros/Macros.h", "PER_SM = 1536", "PER_SM = 1280"),
]


@needs_toolchain
def test_each_change_to_torchs_real_headers_reaches_the_wheel(
    provisioner, toolchain, target, home, tmp_path
):
    """Even the lock stays the same, so that nothing but the headers' text tells of the change."""
    packages = tmp_path / "packages"
    shutil.copytree(toolchain.packages, packages, symlinks=True, copy_function=link_or_copy)
    recipe = write_recipe(home.path, source='path = "."')
    cell, lock = cell_of(load_recipe(recipe), target), provisioner.lock([])
    origin = Origin("upstream", ())
    cache = dataclasses.replace(provisioner.store.cache, compiled=tmp_path / "compiled")

    def kernels_of_a_wheel(name):
        tree = write_files(tmp_path / name / "source", REAL_PROJECT)
        own = linked_into(tree.parent, toolchain, packages=packages)
        sandbox = local_sandbox(provisioner.store.isolation.sandbox, Progress(), own, tree.parent)
        source, log = SourceTree(origin, tree, tree, {}, [], None), tmp_path / f"{name}.log"
        wheel = compile_wheel(cell, source, lock, sandbox, cache, 1, True, log)
        assert "headers pruned" in log.read_text()
        with zipfile.ZipFile(wheel) as archive:
            (module,) = (each for each in archive.namelist() if each.endswith(".so"))
            return machine_code(toolchain, Path(archive.extract(module, tree)))

    before, differences = kernels_of_a_wheel("first"), []
    for number, (name, old, new) in enumerate(REAL_CHANGES):
        header = packages / "torch/include" / name
        text = header.read_text()
        header.unlink()  # it is a link to the cache's file
        header.write_text(text.replace(old, new))
        after = kernels_of_a_wheel(f"change{number}")
        differences.append({key for key, code in after.items() if code != before[key]})
        before = after
    assert differences == [
        {("sm_86", "function"), ("sm_90", "function")},
        {("sm_86", "layout"), ("sm_90", "layout")},
        {("sm_86", "branch")},
    ]


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:  # on another file system
        shutil.copy(source, destination)


@needs_toolchain
@pytest.mark.parametrize(
    ("name", "option", "reason"),
    [
        ("a.cpp", "-finput-charset=UTF-8", "it has -finput-charset"),
        ("a.cpp", "-flto", "it has -flto"),
        ("a.cu", "-rdc=true", "it has debug information or relocatable device code"),
    ],
)
def test_some_options_need_the_whole_source(make_bench, tmp_path, name, option, reason):
    bench = make_bench(tmp_path / "store", archs=("9.0",))
    account, _ = bench.compile(name, option, files={name: "int a;"})
    assert account.startswith(f"compiled; not pruned, as {reason};")


def compile_in_steps(bench, python_header, asks_for_architecture, **variables):
    """Run the steps as ccache does, with a Python of one header. Return the result and notes."""
    write_files(bench.source, {"python/Python.h": python_header, "notes": ""})
    tools, compilers = bench.settings["tools"], bench.sandbox.toolchain.compilers
    settings = {
        "store": str(bench.folder / "objects"),
        "root": "/a",
        "fixed_root": "/a",
        "notes": str(bench.source / "notes"),
        "folders": {
            "toolkit": [str(compilers), os.path.realpath(compilers)],
            "torch": [],
            "python": [str(bench.source / "python")],
        },
        "compilers": "",
        "project": "",
        "asks_for_architecture": asks_for_architecture,
    }
    command = [tools["nvcc"], "-ccbin", tools["c++"], *bench.settings["gencode"], "-I../python"]
    command += ["--objdir-as-tempdir", "-MD", "-MF", "d", "-c", "../p.cu", "-o", "unit.o"]
    variables[STEP_SETTINGS] = json.dumps(settings)
    result = bench.run(bench.home / "bin" / STEPS_PROGRAM, *command, **variables)
    return result, (bench.source / "notes").read_text()


@needs_toolchain
@pytest.mark.parametrize(
    ("value", "reused"), [("1", "2 of 2"), ("MINOR", None), ("OLD_GPUS_MINOR", "1 of 2")]
)
def test_another_python_reuses_the_kernels_that_it_does_not_change(
    make_bench, tmp_path, value, reused
):
    bench = make_bench(tmp_path / "store", kind=Sandbox)
    code = f"""
        #include <Python.h>
        #if __CUDA_ARCH__ == 860
        #define OLD_GPUS_MINOR MINOR
        #else
        #define OLD_GPUS_MINOR 0
        #endif
        __global__ void k(int* x) {{ *x = {value}; }}
    """
    write_files(bench.source, {"p.cu": code})
    for minor in (12, 13):
        result, notes = compile_in_steps(bench, f"#define MINOR {minor}", "GPU" in value)
        assert result.code == 0, result.output
    assert notes == "headers pruned" + (
        f"; kernels reused for {reused} architectures" * bool(reused)
    )
    assert sorted(os.listdir(bench.source / "build")) == ["d", "unit.o"]


@needs_toolchain
def test_a_step_that_runs_out_of_memory_fails_the_build(make_bench, tmp_path):
    """Compiling in another way would make the wheel's bytes depend on luck."""
    bench = make_bench(tmp_path / "store", kind=Sandbox)
    write_files(bench.source, {"p.cu": "#error out of memory"})
    result, notes = compile_in_steps(bench, "", asks_for_architecture=False)
    assert (result.code, notes, result.output.count("error: #error")) == (1, "", 1)


def test_the_store_keeps_what_was_used_last(tmp_path):
    store, keys = Store(str(tmp_path), max_bytes=16 * 2500), [f"a{digest(n)}" for n in range(3)]
    contents = [os.urandom(1000) for _ in keys]
    for age, (key, content) in enumerate(zip(keys[:2], contents, strict=False)):
        store.put(key, content)
        os.utime(tmp_path / "steps/a" / key, (age, age))
    assert store.get(keys[0]) == contents[0]
    store.put(keys[2], contents[2])
    assert [store.get(key) for key in keys] == [contents[0], None, contents[2]]


def test_a_damaged_or_misplaced_entry_is_a_miss(tmp_path):
    store = Store(str(tmp_path))
    store.put("a1", b"kernel")
    entry = tmp_path / "steps/a/a1"
    shutil.copy(entry, entry.with_name("a2"))
    entry.write_bytes(entry.read_bytes()[:-1])
    assert (store.get("a1"), store.get("a2")) == (None, None)
