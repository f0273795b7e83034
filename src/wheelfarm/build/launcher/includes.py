"""Every file of the project's that a unit could include, whichever way its conditions fall.

A preprocessor would follow one branch of `#if __CUDA_ARCH__`, and miss edits in the others.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .settings import Shortcuts
from .unit import Unit

MAX_FILES = 5000
MAX_CHARACTERS = 64 << 20

_INCLUDE = re.compile(r"""include(?:_next)?[ \t(]*[<"]([^<>"\n]{1,400})[>"]""")
# An include of a macro's value, or a file that is read as data.
_UNKNOWN_INPUT = re.compile(
    r"""^[ \t]*\#[ \t]*(?:include(?:_next)?+[ \t]*+[^<"\s]|embed\b|import\b)"""
    r"""|__has_include(?:_next)?[ \t]*\([ \t]*+[^<"]|\.incbin""",
    re.M,
)


class Reach(NamedTuple):
    texts: dict[str, str]  # the project's files, by path
    locked: set[str]  # the toolchain's headers that they name, by path
    names: set[str]  # everything that they name, as written


def is_under(path: str, folders: Sequence[str]) -> bool:
    return any(f"{os.path.normpath(path)}/".startswith(f"{folder}/") for folder in folders)


def reach_of(unit: Unit, shortcuts: Shortcuts) -> Reach | None:
    """None if that cannot be known, or is beyond the limits."""
    locked = [f for part in ("compilers", "torch", "python") for f in shortcuts[part]["folders"]]
    search = [*unit.include_folders, *shortcuts["system_includes"]]
    own = [folder for folder in search if not is_under(folder, locked)]
    pending = [os.path.abspath(unit.source)]
    pending += _shadows(own, [folder for folder in search if folder not in own])
    forced = {option[1] for option in unit.options if option[0] == "-include"}
    pending += _candidates(forced, [os.getcwd(), *search])
    reach, size = Reach({}, set(), forced), 0
    while pending:
        path = pending.pop()
        if is_under(path, locked):
            reach.locked.add(os.path.normpath(path))
        elif (path := _in_real_folder(path)) not in reach.texts:
            size += os.path.getsize(path)
            if size > MAX_CHARACTERS or len(reach.texts) == MAX_FILES:
                return None
            with open(path, encoding="latin-1", newline="") as stream:
                reach.texts[path] = stream.read()
            text = re.sub(r"\\\r?\n|^\xef\xbb\xbf", "", reach.texts[path])
            if _UNKNOWN_INPUT.search(text):
                return None
            names = set(_INCLUDE.findall(text))
            pending += _candidates(names, [os.path.dirname(path)])
            for name in names - reach.names:
                # Later matches count for the project's files, which #include_next may reach.
                found = _candidates({name}, search)
                pending += [*found[:1], *(each for each in found if not is_under(each, locked))]
            reach.names.update(names)
    return reach


def _in_real_folder(path: str) -> str:
    """A linked file is not resolved, because its own includes are sought beside the link."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _candidates(names: set[str], folders: Sequence[str]) -> list[str]:
    paths = (os.path.join(folder, name) for name in names for folder in folders)
    return [path for path in paths if os.path.isfile(path)]


def _shadows(own: Sequence[str], locked: Sequence[str]) -> Iterator[str]:
    """The project's files that a toolchain header would get in place of its neighbour."""
    for folder in filter(os.path.isdir, own):
        for entry in os.scandir(folder):
            rivals = [each for each in locked if os.path.exists(f"{each}/{entry.name}")]
            if rivals and entry.is_dir():
                yield from _shadows([entry.path], [f"{each}/{entry.name}" for each in rivals])
            elif rivals and entry.is_file():
                yield entry.path
