"""Finding every project file that a unit could include, in any preprocessor branch.

A preprocessor would follow one branch of `#if __CUDA_ARCH__`, and miss edits in the others.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .config import Shortcuts
from .files import read
from .tokens import spliced
from .unit import Unit

MAX_FILES = 5000
MAX_CHARACTERS = 64 << 20

_GAP = r"(?:[ \t\f\v]|/\*(?:[^*]|\*(?!/))*+\*/)*+"  # spaces and comments
_INCLUDE = re.compile(rf"""include(?:_next)?{_GAP}\(?{_GAP}[<"]([^<>"\n]{{1,4096}})[>"]""")
# An include of a macro's value, a file that is read as data, a file's date, or a trigraph.
_UNKNOWN_INPUT = re.compile(
    rf"""(?:^|\*/)[ \t\f\v]*+(?:\#|%:){_GAP}(?:include(?:_next)?+{_GAP}[^<"\s]|embed\b|import\b)"""
    rf"""|(?<!defined\()(?<!defined )(?<!def )__has_include(?:_next)?+{_GAP}(?!\({_GAP}[<"])"""
    r"|\.incbin|\.include\b[ \t]*\\|__has_embed|__TIMESTAMP__|\?\?[=/]",
    re.M,
)


class IncludedFiles(NamedTuple):
    texts: dict[str, str]  # the project's files, by path
    locked: set[str]  # the toolchain's headers that they name, by path
    names: set[str]  # everything that they name, as written


def is_under(path: str, folders: Sequence[str]) -> bool:
    return f"{os.path.normpath(path)}/".startswith(tuple(f"{folder}/" for folder in folders))


def find_included_files(unit: Unit, shortcuts: Shortcuts) -> IncludedFiles | None:
    """Return the files that a unit may include, or None if they are unknown or too many."""
    locked = _locked_folders(shortcuts)
    search = [*unit.include_folders, *shortcuts["system_includes"]]
    own = [folder for folder in search if not is_under(folder, locked)]
    pending = [os.path.abspath(unit.source)]
    pending += _shadows(own, [folder for folder in search if folder not in own])
    forced = {option[1] for option in unit.options if option[0] == "-include"}
    pending += _candidates(forced, [os.getcwd(), *search])
    included, size = IncludedFiles({}, set(), forced), 0
    while pending:
        path = pending.pop()
        if is_under(path, locked):
            included.locked.add(os.path.normpath(path))
        elif (path := _in_real_folder(path)) not in included.texts:
            size += os.path.getsize(path)
            if size > MAX_CHARACTERS or len(included.texts) == MAX_FILES:
                return None
            included.texts[path] = read(path)
            text = spliced(included.texts[path])
            if _UNKNOWN_INPUT.search(text):
                return None
            names = set(_INCLUDE.findall(text))
            pending += _candidates(names, [os.path.dirname(path)])
            for name in names - included.names:
                # Later matches count for the project's files, which #include_next may reach.
                found = _candidates({name}, search)
                pending += found[:1] + [each for each in found if not is_under(each, locked)]
            included.names.update(names)
    return included


def listed_files(dependency_file: str) -> list[str]:
    with open(dependency_file, encoding="utf-8", errors="surrogateescape") as stream:
        listed = stream.read().replace("\\\n", " ").partition(": ")[2]
    return [re.sub(r"\\(?=[ #])", "", name) for name in re.findall(r"(?:\\ |\S)+", listed)]


def read_only_what_was_found(unit: Unit, included: IncludedFiles, shortcuts: Shortcuts) -> bool:
    """Check the search against the compiler's own list of the files that it read."""
    names = listed_files(unit.dependency_file)
    locked = _locked_folders(shortcuts)
    locked += map(os.path.realpath, list(locked))
    paths = (path for path in map(os.path.abspath, names) if not is_under(path, locked))
    known = set(map(os.path.realpath, included.texts))
    return all(path in known or is_under(path, locked) for path in map(os.path.realpath, paths))


def _locked_folders(shortcuts: Shortcuts) -> list[str]:
    parts = (shortcuts["compilers"], shortcuts["torch"], shortcuts["python"])
    return [path for part in parts for path in part["folders"]]


def _in_real_folder(path: str) -> str:
    """Resolve the folder but not the file, whose includes are searched for beside the link."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _candidates(names: set[str], folders: Sequence[str]) -> list[str]:
    paths = (os.path.join(folder, name) for name in names for folder in folders)
    return [path for path in paths if os.path.isfile(path)]


def _shadows(own: Sequence[str], locked: Sequence[str]) -> Iterator[str]:
    """Return the project's files that a toolchain header would get in place of its neighbour."""
    for folder in filter(os.path.isdir, own):
        for entry in os.scandir(folder):
            shadowed = [each for each in locked if os.path.exists(f"{each}/{entry.name}")]
            if shadowed and entry.is_dir():
                yield from _shadows([entry.path], [f"{each}/{entry.name}" for each in shadowed])
            elif shadowed and entry.is_file():
                yield entry.path
