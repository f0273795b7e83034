"""Leaving Python out of a GPU's pass, so that the pass is the same for every Python."""

import re
from collections.abc import Sequence

from .declarations import FOR_THE_GPU, WORD
from .reach import Placed

_NEEDS_PYTHON = re.compile(r"\bpy ?::|pybind11|\b_?Py_")
_MODULE = re.compile(r"\b(?:pybind11(?:_\w+)?|PyInit_\w+)\b")
_PYTHON_NAME = re.compile(r"py|pybind11\w*|_?Py[A-Z_]\w*")


def module_definition(own: Sequence[Placed]) -> list[Placed] | None:
    """Return the project's statements that define its module, or None if the GPU may need Python.

    It may if other code uses Python, or if the module could instantiate some of the project.
    """
    module, generic, others = [], set[str](), set[str]()
    for placed in own:
        statement = placed.declaration.statement
        if _MODULE.search(statement.outline):
            module.append(placed)
            continue
        others.update(WORD.findall(statement.code))
        if "template" in statement.outline or "(" not in statement.outline:
            generic.update(placed.declaration.names)
    code = " ".join(placed.declaration.statement.code for placed in module)
    instantiates = "<<<" in code or not generic.isdisjoint(WORD.findall(code))
    if instantiates or FOR_THE_GPU.search(code) or any(map(_PYTHON_NAME.fullmatch, others)):
        return None
    return module


def needs_python(placed: Placed, path: str) -> bool:
    """Return whether a statement of torch's headers is pybind11's, or builds on it or Python."""
    if "/pybind11/" in path or path.endswith("/pythoncapi_compat.h"):
        return True
    code = placed.declaration.statement.code
    is_in_csrc = "/torch/csrc/" in path
    return is_in_csrc and ("pybind11" in placed.namespaces or bool(_NEEDS_PYTHON.search(code)))
