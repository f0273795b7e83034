"""Choosing the lightest stand-in for torch/extension.h that a unit cannot tell from it."""

import re

from .includes import Reach
from .settings import SlimHeader

WITH_PYTHON = ("signatures", "bindings")

_ALL_OF_TORCH = {"torch/extension.h", "torch/torch.h"}
_PYTHON_HEADER = re.compile(r"pybind11/|torch/.*py(thon|bind)|torch/csrc/[A-Z]")
_PYTHON = re.compile(r"\bpy\s*::|\bpybind11\b|\b_?Py(?!Torch)[A-Z_]|\bTHP")
_FRONT_END = re.compile(
    r"""(?x) \bnamespace\s+(\w+\s*=\s*)?torch\b
    | \btorch\s*::\s*( autograd | cuda | data | enumtype | fft | jit | linalg | load | mps | nested
                     | nn | optim | python | save | serialize | sparse | special | xpu )\b
    """
)
_MORE_THAN_TYPES = re.compile(
    r"""(?x) \bnamespace\s+(\w+\s*=\s*)?at\b
    | \b(torch|at)\s*::\s*+(?!(Tensor|TensorList|Device|Scalar|ScalarType|IntArrayRef|optional)\b)
    """
)
_FREE_CALL = re.compile(r"(?<![\w.])(?<!->)(\w++)\s*\(")
# What rules out each stand-in, besides the macros and operators that it loses.
_BEYOND = {
    "tensors": (_PYTHON, _FRONT_END),
    "front-end": (_PYTHON,),
    "signatures": (_FRONT_END, _MORE_THAN_TYPES),
    "bindings": (_FRONT_END,),
}


def wants_all_of_torch(reach: Reach) -> bool:
    return bool(reach.names & _ALL_OF_TORCH)


def names_python_bindings(reach: Reach) -> bool:
    return any(map(_PYTHON_HEADER.match, reach.names))


def lightest(
    headers: list[SlimHeader], reach: Reach, text: str, words: set[str], uses_python: bool
) -> SlimHeader | None:
    has_its_own = any(path.endswith("/torch/extension.h") for path in reach.texts)
    if has_its_own or not wants_all_of_torch(reach):
        return None
    calls = set(_FREE_CALL.findall(text))
    for header in headers:
        if (
            (header["name"] in WITH_PYTHON or not uses_python)
            and words.isdisjoint(header["lost_macros"])
            and calls.isdisjoint(header["lost_operators"])
            and not any(pattern.search(text) for pattern in _BEYOND[header["name"]])
        ):
            return header
    return None
