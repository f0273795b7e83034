"""Sparing the preprocessor ATen's operators: thousands of files, which kernels cannot call."""

import os
import re
from collections.abc import Iterable

from ..files import read, write

_LIST = re.compile(r".*/(ATen/(?:Functions|NativeFunctions|Operators|MethodOperators)\.h)")
_OPERATOR = re.compile(r"(?m)^#include <(ATen/ops/\w+\.h)>")


def write_shorter_lists(folder: str, torch_files: Iterable[str], needed: Iterable[str]) -> None:
    """Fill an include folder with ATen's lists of operators, cut down to the `needed` files."""
    kept = {"/".join(path.split("/")[-3:]) for path in needed}
    os.mkdir(f"{folder}/ATen")
    for found in filter(None, map(_LIST.fullmatch, torch_files)):
        text = _OPERATOR.sub(lambda line: line[0] if line[1] in kept else "", read(found[0]))
        write(
            f"{folder}/{found[1]}", f'#line 1 "{os.fsencode(found[0]).decode("latin-1")}"\n{text}'
        )
