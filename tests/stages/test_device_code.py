"""The fingerprint of the C that cicc's front end writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheelfarm.stages.compile.launcher.pruning.source import UnreadableError
from wheelfarm.stages.compile.launcher.steps.device_code import device_code, with_names_in_order

FUNCTION = "___device__(static  __no_sc__) __inline__"
USED = [
    "typedef float _Z6scalar;",
    "enum _Z4mode {\n_Z4fast = 3,\n_Z4slow};",
    "struct _Z4pair { _Z6scalar a; int b;};",
    "typedef int (*const _Z4call)(struct _Z4pair *);",
    'static  __device__  __var_used__ const char __T0[4] = "a };";',
    "static  __constant__  __var_used__ float table[2] = {(1.0F),(2.0F)};",
    f"{FUNCTION} int _Z1g(_Z4call c){{ int __T1; __T1 = c(0) + _Z4slow; return __T1 + __T0[1]; }}",
    "__global__ __var_used__ void _Z1k(int *x){ *x = _Z1g(0); }",
]
UNUSED = [
    "struct _Z5other;",
    "struct _Z5other { char c;};",
    f"{FUNCTION} int _Z1h(int x){{ return _Z1g(0) + x; }}",
    'static  __device__  __var_used__ const char __T90[2] = "b";',
    '# 7 "a.h" 3',
    "#if !defined(__CUDABE__)\n#endif",
]


def fingerprint(lines):
    return device_code("\n".join(lines)).fingerprint


@given(st.lists(st.sampled_from(UNUSED)), st.integers(1, 8), st.randoms())
def test_unused_code_and_generated_names_do_not_count(unused, offset, random):
    lines = [line.replace("__T", f"__T{offset}").replace("_Z4pair", "_Z3two") for line in USED]
    for line in unused:
        lines.insert(random.randint(0, len(lines)), line)
    assert fingerprint(lines) == fingerprint(USED)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("typedef float", "typedef double"),
        ("= 3", "= 4"),
        ("int b;", "long b;"),
        ("struct _Z4pair {", "#pragma pack(1)\nstruct _Z4pair {"),
        ("typedef int", "typedef short"),
        ("a };", "b };"),
        ("2.0F", "3.0F"),
        ("+ _Z4slow", "+ _Z4fast"),
        ("_Z1k", "_Z1q"),
    ],
)
def test_all_that_a_kernel_can_reach_counts(old, new):
    assert fingerprint([line.replace(old, new) for line in USED]) != fingerprint(USED)


def test_a_name_with_no_declaration_is_refused():
    with pytest.raises(UnreadableError):
        fingerprint(USED[1:])


def test_ptx_with_more_than_the_fingerprint_covers_is_noticed():
    code = device_code("\n".join(USED))
    ptx = ".visible .entry _Z1k(\n.const .align 4 .b8 table[8];\n.global .align 1 .b8 $str$1[2];\n"
    assert code.accounts_for(ptx)
    assert not code.accounts_for(f"{ptx}.global .align 4 .u32 counter;")


def test_literals_are_numbered_by_their_order():
    assert (
        with_names_in_order("__unnamed_7 $str$4 $str __unnamed_7") == "$str$0 $str$1 $str$2 $str$0"
    )
