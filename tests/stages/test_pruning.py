"""What is left out of a toolchain's headers, and what must stay."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheelfarm.stages.compile.launcher.pruning.pruner import Pruner
from wheelfarm.stages.compile.launcher.pruning.source import UnreadableError, without_layout
from wheelfarm.stages.compile.launcher.pruning.statements import MAX_NESTING

FOLDERS = {"toolkit": ["/cuda"], "torch": ["/torch"], "python": ["/python"]}
DEVICE, GLOBAL = "__attribute__((device))", "__attribute__((global))"


def preprocessed(header, code, path="/torch/a.h"):
    return f'# 0 "/own/a.cu"\n# 1 "{path}" 1\n{header}\n# 2 "/own/a.cu" 2\n{code}\n'


def for_host(header, code="", **where):
    return Pruner(FOLDERS).for_host(preprocessed(header, code, **where))


def for_gpu(header, code="", **where):
    return Pruner(FOLDERS).for_gpu(preprocessed(header, code, **where))[0]


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("inline int f() { return MARK; }", "f();"),
        ("inline int g() { return MARK; } inline int f() { return g(); }", "f();"),
        ("int f(MARK m);", "f();"),
        ("template <class T, int N = 1> auto f(T x) -> decltype(x < N) { MARK; }", "f(1);"),
        ("template <class T> requires requires(T x) { x = x; } void f(T) { MARK; }", "f(1);"),
        ("struct S { S() : a{1}, b{2} { MARK; } int a, b; };", "S s;"),
        ("struct S { int f() { return MARK; } };", "void g(S s) { s.f(); }"),
        ("struct S { private: struct T { void f() { MARK; } }; };", "void g(S* s) { s->f(); }"),
        ("struct S { void f(); }; inline void S::f() { MARK; }", "void g(S s) { s.f(); }"),
        ("struct B { virtual void f(); }; struct S : B { void f() { MARK; } };", "S s;"),
        ("struct S { int cells[MARK(1)]; };", "S s;"),
        ("struct S { int bits : MARK(1); };", "S s;"),
        ("struct S { int* begin() { MARK; } };", "void g(S s) { for (int i : s); }"),
        ("struct S { friend void g(S) { MARK; } };", "S s;"),
        ("enum { A, B = MARK };", "int a = A;"),
        ("typedef struct { MARK m; } S, *P;", "P p;"),
        ("typedef MARK (*F)(int);", "F f;"),
        ("using A = MARK;", "A a;"),
        ("constexpr int n = MARK;", "int m = n;"),
        ("namespace n { inline bool operator==(A, B) { MARK; } }", "n::A a;"),
        ("inline namespace v {} namespace v { inline void f() { MARK; } }", "f();"),
        ("namespace n { inline void f() { MARK; } }", "namespace n { int x = f(); }"),
        ("struct A {}; template <> struct hash<A> { MARK m; };", "hash<A> h;"),
        ("using A = int; template <> struct hash<A> { MARK m; };", "hash<int> h;"),
        ("struct A {}; template <> struct hash<A::type> { MARK m; };", "hash<int> h;"),
        (
            "template <class T> struct V {}; template <class T> T operator+(V<T> a) { MARK; }",
            "V v;",
        ),
    ],
)
def test_a_declaration_stays_only_if_it_is_named(header, code):
    assert "MARK" in for_host(header, code)
    assert "MARK" not in for_host(header)


@pytest.mark.parametrize(
    "header",
    [
        "int MARK() { return 1; }",
        "static Registration MARK(1);",
        "static Registration MARK = make();",
        "namespace { Registration MARK(1); }",
        "struct S { static inline Registration MARK{}; };",
        "struct { int a; } inline constexpr MARK{};",
        "inline constexpr struct S { int a; } MARK = {};",
        "constexpr int a{1}, MARK{2};",
        "__attribute__((constructor)) static void MARK() {}",
        "template class MARK<int>;",
        "static_assert(MARK);",
        "inline bool operator==(A, B) { MARK; }",
        "template <class T, bool = T{}> void f(T) {} inline void MARK() {}",
        f"static {GLOBAL} void MARK() {{}}",
        f"{DEVICE} constexpr int MARK = 1;",
    ],
)
def test_what_acts_without_being_named_stays(header):
    assert "MARK" in for_host(header)


def test_a_member_does_not_name_a_free_function():
    assert "MARK" not in for_host("inline void f() { MARK; }", "void g(S s) { s.f(); }")


def test_the_project_stays_whole():
    assert "MARK" in for_host("", "inline void MARK() {}")


def test_the_host_keeps_what_gcc_may_call():
    header = "char* stpcpy(char*, const char*);"
    assert "stpcpy" in for_host(header, path="/cuda/sysroot/string.h")
    assert "stpcpy" not in for_host(header)


@pytest.mark.parametrize(
    ("function", "loses_its_body"),
    [
        ("inline int f() { MARK; }", True),
        ("struct f { f() : a{1} { MARK; } };", True),
        (f"inline {DEVICE} int f() {{ MARK; }}", False),
        ("constexpr int f() { MARK; }", False),
        ("inline auto f() { MARK; }", False),
        ("template <class T> int f() { MARK; }", False),
        ("template <class T> struct f { f() { MARK; } };", False),
        ("inline int f() { MARK<<<1, 1>>>(); }", False),
    ],
)
def test_a_gpu_gets_no_body_that_only_the_host_runs(function, loses_its_body):
    assert ("MARK" not in for_gpu(function, "f();")) == loses_its_body
    assert "MARK" in for_gpu(function, "f();", path="/cuda/a.h")


@pytest.mark.parametrize(
    ("code", "body", "is_left_out"),
    [
        ("void run() {}", "m.def(run);", True),
        ("template <class T> void run() {}", "m.def(run<float>);", False),
        ("using Run = Other<float>;", "m.def(&Run::go);", False),
        ("", "m.def([] { k<<<1, 1>>>(); });", False),
        ("py::object run();", "m.def(run);", False),
    ],
)
def test_a_gpu_gets_no_python_unless_the_module_could_add_a_kernel(code, body, is_left_out):
    code += f"\nvoid pybind11_init_a(pybind11::module_& m) {{ {body} }}"
    pruned = for_gpu("static_assert(MARK);", code, path="/python/Python.h")
    assert ("MARK" not in pruned, "m.def" not in pruned) == (is_left_out, is_left_out)


def test_pragmas_last_or_go_with_their_function():
    header = (
        "inline void f() {\n#pragma pack(1)\n#pragma unroll\n}\n#pragma nv_exec_check_disable\n"
    )
    pruned = for_host(f"{header}inline void g() {{}}\ninline void h() {{}}", "h();")
    assert re.findall("#pragma.*", pruned) == ["#pragma pack(1)"]


def test_a_literal_is_neither_code_nor_a_directive():
    literal = 'R"x(\n# 1 "a" 1\n#pragma unroll\n} f(); )")x"'
    pruned = for_host("inline void f() { MARK; }", f"auto s = {literal}; char c = '{{';")
    assert literal in pruned
    assert "MARK" not in pruned


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("void f() " + "{" * (MAX_NESTING + 2) + "}" * (MAX_NESTING + 2), ""),
        ("namespace n {", ""),
        ("void f(", ""),
        ("}", ""),
        ("\n#pragma unheard_of\ninline void f() {}", ""),
        ("template <class T> struct V { void f() {} };", "template struct V<int>;"),
    ],
)
def test_what_is_not_understood_is_refused(header, code):
    with pytest.raises(UnreadableError):
        for_host(header, code)


FORMS = [
    "inline int {name} ( ) {{ return {uses} '}}' ; }}",
    "template < class T > struct {name} : Base < T > {{ int a [ {uses} 1 ] ; }} ;",
    "using {name} = Holder < {uses} int > ;",
    'constexpr auto {name} = make ( {uses} "; n0 {{" ) ;',
]
NAMES = [f"n{number}" for number in range(6)]
SOME_NAMES = st.sets(st.sampled_from(NAMES), max_size=2)


@given(st.lists(st.tuples(st.sampled_from(FORMS), SOME_NAMES), min_size=6, max_size=6), SOME_NAMES)
def test_exactly_what_is_reached_stays_on_its_line(declarations, wanted):
    lines = [
        form.format(name=name, uses="".join(f"{each} , " for each in sorted(uses)))
        for name, (form, uses) in zip(NAMES, declarations, strict=True)
    ]
    reached = set(wanted)
    for _ in NAMES:
        reached.update(*(declarations[NAMES.index(name)][1] for name in reached))
    code = f"void own({' '.join(sorted(wanted))});"
    pruned, found, number = for_host("\n".join(lines), code), {}, 0
    for line in pruned.splitlines():
        marker = re.match(r"# (\d+)", line)
        found[line], number = number, int(marker[1]) if marker else number + 1
    expected = {line: n for n, line in enumerate(lines, 1) if NAMES[n - 1] in reached}
    assert {line: n for line, n in found.items() if line in lines} == expected
    assert without_layout(f"\n{pruned}") == " ".join(" ".join([*expected, code]).split())
