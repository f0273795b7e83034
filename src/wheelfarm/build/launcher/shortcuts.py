"""The cheapest command that gives the same program, and that other cells can share.

The choice depends on the inputs alone, never on what is cached, so a warm cache changes no byte.
"""

import hashlib
import json
import os
import re
from typing import NamedTuple

from . import slimming
from .host import as_host_code
from .includes import Reach, is_under, reach_of
from .settings import Settings, Shortcuts
from .unit import Option, Unit

_DEBUG_INFORMATION = re.compile(r"-g\d?|-lineinfo|--generate-line-info|-fdebug-prefix-map=.*")
_TORCH_MACRO = re.compile(r"(TORCH|PYBIND11)_\w+")
_DEFAULT_ABI = ("-D", "_GLIBCXX_USE_CXX11_ABI=1")
_WRAPPING = (("-fwrapv",), ("-fno-strict-overflow",))


class Shortcut(NamedTuple):
    unit: Unit
    key: str  # of what ccache might not see: other branches' files, and the locks
    taken: list[str]


def shortcut_for(unit: Unit, settings: Settings, shortcuts: Shortcuts) -> Shortcut | None:
    if not (reach := reach_of(unit, shortcuts)):
        return None
    text, taken = re.sub(r"\\\r?\n", "", "\n".join(reach.texts.values())), []
    unit = unit._replace(options=_same_for_every_python(unit.options))
    if unit.source.endswith(".cu") and (
        host := as_host_code(unit, text, reach.names, settings["tools"]["c++"])
    ):
        unit = host
        taken.append("as C++")

    definitions = [option[1].partition("=")[2] for option in unit.options if option[0] == "-D"]
    text = "\n".join([text, *definitions])
    words = set(re.findall(r"\w+", text))
    uses_python = _names_any(reach, shortcuts["python"]["folders"])
    uses_python |= slimming.names_python_bindings(reach)
    if slim := slimming.lightest(shortcuts["slim_headers"], reach, text, words, uses_python):
        unit = unit._replace(options=[("-I", slim["folder"]), *unit.options])
        taken.append(f"torch's {slim['name']} only")
        uses_python |= slim["name"] in slimming.WITH_PYTHON
    elif slimming.wants_all_of_torch(reach):
        uses_python = True

    # What a unit cannot see, it cannot depend on. If it does need it, the compile fails.
    identities = [shortcuts["compilers"]["identity"]]
    if uses_python:
        identities.append(shortcuts["python"]["identity"])
    else:
        unit = _without_folders(unit, shortcuts["python"]["folders"])
        taken.append("for every Python")
    if _names_any(reach, shortcuts["torch"]["folders"]):
        identities.append(shortcuts["torch"]["identity"])
    else:
        unit = _without_folders(unit, shortcuts["torch"]["folders"])
        unit = unit._replace(options=[o for o in unit.options if not _only_for_torch(o, words)])
        taken.append("for every torch")
    files = {os.path.relpath(path, settings["root"]): each for path, each in reach.texts.items()}
    key = hashlib.sha256(json.dumps([identities, files], sort_keys=True).encode()).hexdigest()
    return Shortcut(unit, key, taken)


def _same_for_every_python(options: list[Option]) -> list[Option]:
    """Each Python lends its own build flags. Python 3.12 renamed -fwrapv and added a warning."""
    kept = [
        option
        for option in options
        if option != ("-Wsign-compare",)
        and not _DEBUG_INFORMATION.fullmatch(option[0])
        and (option[0] not in ("-I", "-isystem") or os.path.isdir(option[1]))
    ]
    if first := next((option for option in kept if option in _WRAPPING), None):
        kept.remove(first)
        kept.insert(0, _WRAPPING[1])
    return kept


def _names_any(reach: Reach, folders: list[str]) -> bool:
    return any(is_under(path, folders) for path in reach.locked)


def _without_folders(unit: Unit, folders: list[str]) -> Unit:
    return unit._replace(
        options=[
            option
            for option in unit.options
            if option[0] not in ("-I", "-isystem") or not is_under(option[1], folders)
        ]
    )


def _only_for_torch(option: Option, words: set[str]) -> bool:
    macro = _TORCH_MACRO.match(option[1]) if option[0] == "-D" else None
    return macro[0] not in words if macro else option == _DEFAULT_ABI
