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

from wheelfarm.stages.compile.declarations import declarations
from wheelfarm.stages.compile.launcher.command import command
from wheelfarm.stages.compile.launcher.shortcuts import shortcut_for
from wheelfarm.stages.compile.launcher.tokens import spliced, tokens_of
from wheelfarm.stages.compile.launcher.unit import parse
from wheelfarm.stages.compile.shims import gencode_flags
from wheelfarm.stages.isolation.landlock import Landlock
from wheelfarm.stages.isolation.sandbox import Sandbox
from wheelfarm.stages.toolchain.conda import Conda
from wheelfarm.stages.toolchain.provision import Provisioner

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


NOISE = ["/* a\n b */", "// c \\\n d\n", '"e \\" /*"', "'\"'", 'R"x()" f)x"', "1'0e+g", "\r\n"]


@given(st.lists(st.sampled_from([*NOISE, "name", "::", "##", "->", "("])))
def test_only_code_becomes_tokens(parts):
    assert tokens_of(spliced(" ".join(parts))) == [part for part in parts if part not in NOISE]


def test_declarations_are_found_with_their_namespaces():
    code = """
        namespace a::b { inline namespace v1 { template <class T = int> T f() { return g(); } } }
        extern "C" { int h(void (*callback)(int)); }
        namespace a { struct S : Base { void member(); }; constexpr int k = call(1); class Early; }
        bool operator==(S, S);
    """
    found = {
        (*each.namespace, each.name): each.is_overloadable for each in declarations(tokens_of(code))
    }
    assert {path for path, is_overloadable in found.items() if is_overloadable} == {
        *(("a", "b", "f"), ("h",), ("operator",))
    }
    assert {("a",), ("a", "b"), ("a", "S"), ("a", "k")} <= found.keys()
    assert not {path[-1] for path in found} & {"g", "member", "call", "Early"}


def test_ptx_is_shared_only_from_turing_on(target):
    flags = gencode_flags(dataclasses.replace(target, archs=("6.0", "8.0", "9.0")), ptx_once=True)
    assert [flag.removeprefix("-gencode=arch=compute_") for flag in flags] == [
        *("60,code=sm_60", "80,code=sm_80", "80,code=sm_90", "80,code=compute_80")
    ]


@pytest.fixture(scope="module")
def make_bench(provisioner, toolchain, target, tmp_path_factory):
    def make(store, target=target, lock=None, **options):
        folder, lock = tmp_path_factory.mktemp("bench"), lock or provisioner.lock([])
        return Workbench(folder, provisioner.store, target, lock, toolchain, store, **options)

    return make


@pytest.fixture
def bench(make_bench, tmp_path):
    return make_bench(tmp_path / "store")


@pytest.fixture(scope="module")
def chooser(make_bench, tmp_path_factory):
    return make_bench(tmp_path_factory.mktemp("store"), kind=Sandbox)


@pytest.fixture(scope="module")
def sharer(make_bench, tmp_path_factory):
    return make_bench(tmp_path_factory.mktemp("store"), kind=Sandbox, ptx_once=True)


TORCH = "#include <torch/extension.h>\n"
EVERY_PYTHON, EVERY_TORCH = "for every Python", "for every torch"
MODULE = TORCH + "PYBIND11_MODULE(a, m) {}\n"
TENSORS, FRONT_END, SIGNATURES, BINDINGS = (
    f"torch's {name} only" for name in ("tensors", "front-end", "signatures", "bindings")
)


@needs_toolchain
@pytest.mark.parametrize(
    ("name", "code", "options", "taken"),
    [
        ("a.cu", TORCH + "__global__ void f();", "", [TENSORS, EVERY_PYTHON]),
        ("a.cu", "#include <thrust/sort.h>", "", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cu", "#include <cublas_v2.h>", "", [EVERY_PYTHON]),
        ("a.cu", TORCH + "auto s = at::cuda::getCurrentCUDAStream();", "", [TENSORS, EVERY_PYTHON]),
        ("a.cpp", TORCH + "float f(float x) { return std::abs(x); }", "", [TENSORS, EVERY_PYTHON]),
        (
            "a.cpp",
            TORCH + "#define T torch\nbool b = T::cuda::is_available();",
            "",
            [FRONT_END, EVERY_PYTHON],
        ),
        (
            "a.cpp",
            TORCH + "bool b = torch/**/::cuda::is_available();",
            "",
            [FRONT_END, EVERY_PYTHON],
        ),
        ("a.cpp", TORCH + "#define IS(x) TORCH_##x\n#if IS(MODULE)\n#endif", "", []),
        ("a.cpp", TORCH + "int x = C10_CONCATENATE(su, m)(y);", "", []),
        ("a.cpp", MODULE + "auto f(at::Tensor x) { return F(x); }", "-DF=sum", [BINDINGS]),
        ("a.cpp", MODULE + "auto f(at::Tensor x) { return sum/**/(x); }", "", [BINDINGS]),
        ("a.cpp", MODULE + "template <class T> T operator+(T, T);", "", []),
        ("a.cpp", MODULE + '#include <string>\nauto s = "sum(x)"; // sum(x)', "", [SIGNATURES]),
        ("a.cpp", "/**/ # /**/ include NAME", "", None),
        ("a.cpp", "%:include NAME", "", None),
        ("a.cpp", "#define HAS __has_include\n", "", None),
        ("a.cpp", "#if defined(__has_include)\n#endif", "", [EVERY_PYTHON, EVERY_TORCH]),
        ("a.cpp", "#if __has_include/**/(<Python.h>)\n#endif", "", [EVERY_TORCH]),
        ("a.cpp", TORCH + "torch::autograd::Variable v;", "", [FRONT_END, EVERY_PYTHON]),
        ("a.cpp", TORCH + "#ifdef TORCH_MODULE\n#endif", "", [FRONT_END, EVERY_PYTHON]),
        ("a.cu", TORCH, '-DPYBIND11_STDLIB="_libstdcpp"', [TENSORS, EVERY_PYTHON]),
        ("a.cu", TORCH + "auto s = PYBIND11_STDLIB;", '-DPYBIND11_STDLIB="_a"', [SIGNATURES]),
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
    write_files(chooser.source, {name: code})
    words = [*chooser.includes, *options.split(), "-c", str(chooser.source / name), "-o", "a.o"]
    settings = chooser.settings
    unit = parse(command("nvcc" if name.endswith(".cu") else "c++", words, settings))
    shortcut = shortcut_for(unit, settings, settings["shortcuts"])
    assert (shortcut and shortcut.taken) == taken


@needs_toolchain
def test_a_cu_file_without_kernels_still_gets_the_max_of_nvcc(bench):
    code = """
        #include <algorithm>
        #include <cmath>
        using namespace std;
        float a(float x, float y) { return ::max(x, y); }
        float b(float x, float y) { return y<0?y:max(x, y); }
        float c(float x, float y) { return (max)(x, y); }
        double result() { return 100 * a(NAN, 1) + 10 * b(NAN, 1) + c(NAN, 1); }
    """
    assert bench.result_of("nan.cu", code)[1] == "111"


@needs_toolchain
def test_a_lighter_header_never_picks_another_overload(bench):
    """The whole header has at::sum, which beats the template."""
    code = """
        template <class T> char (sum)(const T&);
        #define TOTAL sum
        pybind11::object* bindings;
        static_assert(sizeof(TOTAL(std::declval<const at::Tensor&>())) > 1);
    """
    write_files(bench.source, {"sum.cpp": TORCH + code})
    words = [*bench.includes, "-fsyntax-only", "-c", bench.source / "sum.cpp", "-o", "sum.o"]
    checked = bench.run(bench.home / "bin/c++", *words)
    assert (checked.code, BINDINGS in checked.output) == (0, True), checked.output


@needs_toolchain
@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("#define ON(x) TORCH_USE_##x\n#if ON(FAST)", "-DTORCH_USE_FAST=1"),
        ("#if _GLIBCXX_USE_CXX11_ABI", "-D_GLIBCXX_USE_CXX11_ABI=0 -D_GLIBCXX_USE_CXX11_ABI=1"),
    ],
)
def test_every_definition_reaches_the_compiler(bench, code, options):
    code += "\ndouble result() { return 1; }\n#else\ndouble result() { return 0; }\n#endif"
    assert bench.result_of("d.cpp", code, *options.split())[1] == "1"


@needs_toolchain
def test_the_last_flag_about_overflow_wins(bench):
    code = """
        __attribute__((noinline)) bool wraps(int x) { return x + 1 < x; }
        volatile int most = 2147483647;
        double result() { return wraps(most); }
    """
    assert bench.result_of("w.cpp", code, "-O2", "-fno-wrapv", "-fwrapv")[1] == "1"


@needs_toolchain
def test_a_variable_that_nvcc_reads_is_part_of_the_key(bench):
    files = {"f.cu": "__global__ void f(float* x) { x[0] = x[1] * x[2] + x[3]; }"}
    _, before = bench.compile("f.cu", files=files)
    assert bench.compile("f.cu", PTXAS_FLAGS="-O0")[1] != before


@needs_toolchain
def test_a_file_that_only_the_compiler_found_is_compiled_plainly(bench):
    """A toolchain's header may include whichever file a macro names, as Thrust's do."""
    write_files(bench.source, {"own.h": ""})
    write_files(bench.home, {"headers/by_macro.h": "#include NAME"})
    code = '#define NAME <own.h>\n#include "../cuda/headers/by_macro.h"'
    account, _ = bench.compile("t.cpp", "-I..", files={"t.cpp": code})
    assert account == "plain, as it read a file that the launcher did not find"


@needs_toolchain
@pytest.mark.parametrize(
    ("code", "options", "once"),
    [
        ("", "", True),
        ('#include "tuning.txt"', "", False),
        ("// #if __CUDA_ARCH__ >= 700", "", True),
        ("#include <nv/target>", "", False),
        ("NV_IF_TARGET(NV_PROVIDES_SM_90, ())", "", False),
        ("", "-DGPU=__CUDA_ARCH__", False),
    ],
)
def test_ptx_is_shared_only_by_code_that_never_asks_for_the_gpu(sharer, code, options, once):
    write_files(sharer.source, {"a.cu": code, "tuning.txt": "#if __CUDA_AR\\\nCH__\n#endif"})
    words = [*options.split(), "-c", str(sharer.source / "a.cu"), "-o", "a.o"]
    settings = sharer.settings
    shortcut = shortcut_for(
        parse(command("nvcc", words, settings)), settings, settings["shortcuts"]
    )
    virtual = "86" if once else "90"
    assert f"-gencode=arch=compute_{virtual},code=sm_90" in shortcut.unit.command
    assert sum("code=sm_90" in word for word in shortcut.unit.command) == 1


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
    pinned = Provisioner(provisioner.store, older, tmp_path, None).lock([]).compilers
    compilers = Conda(provisioner.store, tmp_path, None).install("cuda-12.8", pinned)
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
    """Only a toolchain's header names Python.h, so the launcher leaves Python's folder out."""
    write_files(bench.home, {"headers/wrapper.h": "#include <Python.h>"})
    code = '#include "../cuda/headers/wrapper.h"\nPyObject* root;'
    account, compiled = bench.compile("r.cpp", files={"r.cpp": code})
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
def test_objects_are_shared_only_under_the_same_confinement(make_bench, tmp_path):
    kinds = (Sandbox, Sandbox, Landlock, Landlock, None)
    benches = [make_bench(tmp_path / "store", kind=kind) for kind in kinds]
    accounts = [bench.compile("v.cpp", files={"v.cpp": "int v;"})[0] for bench in benches]
    assert [each.split(";")[0] for each in accounts] == [*["compiled", "reused"] * 2, "compiled"]
