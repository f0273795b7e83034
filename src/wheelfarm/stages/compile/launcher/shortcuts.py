"""The cheapest command that gives the same program, and that other cells can share.

The choice depends on the inputs alone, never on what is cached, so a warm cache changes no byte.
"""

import os
import re
from typing import NamedTuple

from . import slimming
from .config import LauncherConfig, Shortcuts
from .includes import IncludedFiles, find_included_files, is_under
from .store import digest
from .tokens import spliced, tokens_of
from .unit import Option, Unit

_DEBUG_INFORMATION = re.compile(r"-g\d?|-lineinfo|--generate-line-info|-fdebug-prefix-map=.*")
_OVERFLOW = re.compile(r"-f(no-)?(wrapv|trapv|strict-overflow)")
_WRAPPING = (("-fwrapv",), ("-fno-strict-overflow",))
# Each way for code to learn which GPU it is compiled for.
_DEPENDS_ON_THE_ARCH = re.compile(
    r"__CUDA_(MINIMUM_)?ARCH|\bNV_(IF|DISPATCH|TARGET)|_PTX_ARCH|[Pp]txVersion"
)
# Older torches define these for every file. Only pybind11's own headers read them.
_PYBIND11_ABI_TAG = re.compile(r'PYBIND11_(COMPILER_TYPE|STDLIB|BUILD_ABI)="\w*"')
# Compilers read many variables, so all count but these, which differ from one build to the next.
_INCIDENTAL_VARIABLES = {
    *("_", "MAX_JOBS", "OLDPWD", "PATH", "PWD", "SHLVL", "GIT_CONFIG_NOSYSTEM"),
    "TORCH_CUDA_ARCH_LIST",
}


class Shortcut(NamedTuple):
    unit: Unit
    taken: list[str]
    included: IncludedFiles
    asks_for_architecture: bool
    # Digests of what ccache might not see.
    compilers: str  # their lock and the variables
    libraries: str  # the locks of torch and Python, if the unit uses them
    project: str  # its files, also those of other branches

    @property
    def key(self) -> str:
        return digest(self.compilers, self.libraries, self.project)


def shortcut_for(unit: Unit, config: LauncherConfig, shortcuts: Shortcuts) -> Shortcut | None:
    if not (included := find_included_files(unit, shortcuts)):
        return None
    # The flags count as code, because -D can bring in any name.
    flags = [word for option in unit.options if option[0] in ("-D", "-U") for word in option[1:]]
    flags += [word[2:] for option in unit.options for word in re.findall(r"-D.+", option[-1])]
    flags = [flag for flag in flags if not _PYBIND11_ABI_TAG.fullmatch(flag)]
    texts, taken = [*map(spliced, included.texts.values()), *flags], []
    unit = unit._replace(options=_same_for_every_python(unit.options))
    shared = shortcuts["shared_gencode"]
    asks_for_architecture = any(map(_asks_for_architecture, texts))
    asks_for_architecture |= any("nv/target" in name for name in included.names)
    if shared and unit.source.endswith(".cu") and not asks_for_architecture:
        others = [option for option in unit.options if option[0] not in config["gencode"]]
        unit = unit._replace(options=others + [(flag,) for flag in shared])
        taken.append("PTX once")

    uses_python = _names_any(included, shortcuts["python"]["folders"])
    uses_python |= slimming.names_python_bindings(included)
    if slimming.wants_all_of_torch(included):
        tokens = [token for text in texts for token in (*tokens_of(text), ";")]
        slim = slimming.lightest(shortcuts["slim_headers"], included, tokens, uses_python)
        uses_python |= not slim or slim["name"] in slimming.WITH_PYTHON
        if slim:
            unit = unit._replace(options=[("-I", slim["folder"]), *unit.options])
            taken.append(f"torch's {slim['name']} only")

    # What a unit cannot see, it cannot depend on. If it does need it, the compile fails.
    identities = []
    if uses_python:
        identities.append(shortcuts["python"]["identity"])
    else:
        unit = _without_folders(unit, shortcuts["python"]["folders"])
        taken.append("for every Python")
    if _names_any(included, shortcuts["torch"]["folders"]):
        identities.append(shortcuts["torch"]["identity"])
    else:
        unit = _without_folders(unit, shortcuts["torch"]["folders"])
        taken.append("for every torch")
    root = config["root"]
    files = {os.path.relpath(path, root): each for path, each in included.texts.items()}
    variables = {
        name: value.replace(root, "")
        for name, value in os.environ.items()
        if name not in _INCIDENTAL_VARIABLES
    }
    compilers = digest(shortcuts["compilers"]["identity"], variables)
    project = digest(os.path.relpath(unit.source, root), files)
    return Shortcut(
        unit, taken, included, asks_for_architecture, compilers, digest(identities), project
    )


def _asks_for_architecture(text: str) -> bool:
    """A comment does not count. Most files need not be split into tokens to know."""
    found = _DEPENDS_ON_THE_ARCH.search
    return bool(found(text) and found(" ".join(tokens_of(text))))


def _same_for_every_python(options: list[Option]) -> list[Option]:
    """Drop the flags that differ by Python. 3.12 renamed -fwrapv and added a warning."""
    kept = [
        option
        for option in options
        if option != ("-Wsign-compare",)
        and not _DEBUG_INFORMATION.fullmatch(option[0])
        and (option[0] not in ("-I", "-isystem") or os.path.isdir(option[1]))
    ]
    # Only the first such flag may move to the front, because a later one overrides an earlier.
    if (first := next((each for each in kept if _OVERFLOW.search(each[-1])), None)) in _WRAPPING:
        kept.remove(first)
        kept.insert(0, _WRAPPING[1])
    return kept


def _names_any(included: IncludedFiles, folders: list[str]) -> bool:
    return any(is_under(path, folders) for path in included.locked)


def _without_folders(unit: Unit, folders: list[str]) -> Unit:
    kept = [
        o for o in unit.options if o[0] not in ("-I", "-isystem") or not is_under(o[1], folders)
    ]
    return unit._replace(options=kept)
