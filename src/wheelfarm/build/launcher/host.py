"""Compiling a .cu file that holds no device code once, as C++, instead of once for each GPU."""

import re
import shlex

from .unit import Option, Unit

_NEEDS_NVCC = re.compile(
    r"""(?x) <<< | \b__(global|device|constant|shared|managed)__\b | \b__(CUDA|NVCC|NV_|nv_)
    | \bNV_(IF|DISPATCH)_ | \b(thrust|cub)\s*::
    | (?<![\w:.>])(min|max)\s*\(  # nvcc has its own, which treat NaN differently
    """
)
_DEVICE_HEADER = re.compile(r".*\.cuh|(thrust|cub|cuda|nv)/.*|cooperative_groups.*")
_FOR_BOTH = re.compile(r"-[IDUw]|-isystem|-include|-MT|-std=.*|-O[0-3]")
_FOR_NVCC_ALONE = re.compile(
    r"""(?x) -ccbin | -gencode=.* | --objdir-as-tempdir | -Xptxas(=.*)? | --ptxas-options(=.*)?
    | -Xfatbin(=.*)? | -Xcudafe(=.*)? | -t\d* | -Wno-deprecated-gpu-targets
    | --?( expt-[a-z-]+ | extended-lambda | use_fast_math | allow-unsupported-compiler | threads
         | ftz | fmad | prec-div | prec-sqrt | maxrregcount | diag-[a-z]+ | compress-mode
         | static-global-template-stub | device-entity-has-hidden-visibility )(=.*)?
    """
)
# nvcc includes these in every file. The last two decide which `abs` and `sqrt` are called.
_IMPLICIT_HEADERS = ("cuda_runtime.h", "math.h", "stdlib.h")


def _is_for_both(flag: str, value: str) -> bool:
    if flag == "-D" and value.startswith("__CUDA_NO_"):  # torch's, for CUDA's half types
        return True
    return bool(_FOR_BOTH.fullmatch(flag)) and "," not in value and not _NEEDS_NVCC.search(value)


def as_host_code(unit: Unit, text: str, names: set[str], compiler: str) -> Unit | None:
    """`text` is all of the project's code that the unit reaches. None if g++ might differ."""
    if _NEEDS_NVCC.search(text) or any(map(_DEVICE_HEADER.fullmatch, names)):
        return None
    options: list[Option] = [("-include", header) for header in _IMPLICIT_HEADERS]
    for option in unit.options:
        flag, value = option[0], option[-1]
        if flag in ("-Xcompiler", "--compiler-options") and not re.search(r'["\\]', value):
            options += [(word,) for word in shlex.split(value.replace(",", " "))]
        elif _is_for_both(flag, value):
            options.append(option)
        elif not _FOR_NVCC_ALONE.fullmatch(flag):
            return None
    return unit._replace(program=compiler, options=[*options, ("-x", "c++")])
