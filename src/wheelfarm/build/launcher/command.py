"""The plain command: the build script's own, corrected.

The farm, not torch or the script, decides the GPU architectures: torch drops its whole list when
any flag contains "arch", and scripts add their author's GPU.
"""

import hashlib
import re
from collections.abc import Sequence

from .settings import Settings

_OWNED_NVCC_OPTIONS = {
    *("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code"),
    *("-ccbin", "--compiler-bindir"),
}
_STANDARD = re.compile(r"--?std=(c|gnu)\+\+(\w\w)")
_DRAFT_STANDARDS = {"98": 0, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26}
_QUESTIONS = re.compile(r"-V|-h|--help|--version|--list-gpu-.*|-dump.*|-?-print-.*")


def _without_owned_options(arguments: Sequence[str]) -> list[str]:
    kept: list[str] = []
    words = iter(arguments)
    for word in words:
        if word in _OWNED_NVCC_OPTIONS:
            next(words, None)
        elif word.partition("=")[0] not in _OWNED_NVCC_OPTIONS:
            kept.append(word)
            if re.fullmatch(r"-X[a-z]+|--[a-z]+-options", word):  # its value is another tool's
                kept.append(next(words, ""))
    return kept


def _with_standard(arguments: Sequence[str], least: int) -> list[str]:
    """One C++ standard: the script's last, unless torch's headers need a newer one."""
    joined: list[str] = []
    for word in arguments:
        if joined and joined[-1] in ("-std", "--std"):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    dialect, year = "c", least
    for match in filter(None, map(_STANDARD.fullmatch, joined)):
        dialect, name = match.groups()
        year = max(least, _DRAFT_STANDARDS[name] if name in _DRAFT_STANDARDS else int(name))
    return [*(word for word in joined if not _STANDARD.fullmatch(word)), f"-std={dialect}++{year}"]


def _repeatable(arguments: Sequence[str], settings: Settings) -> list[str]:
    """Options that keep process ids out of nvcc's output.

    nvcc names a unit after its first public function, or after its process id if it has only
    templates. So each unit gets such a function. --frandom-seed would do, but old nvcc lacks it.
    """
    is_one_unit = sum(word.endswith(".cu") for word in arguments) == 1
    if not (is_one_unit and "-o" in arguments[:-1] and {"-c", "-dc"} & set(arguments)):
        return []
    output = arguments[arguments.index("-o") + 1].removeprefix(settings["root"])
    for_any_python = re.sub(r"/temp\.[^/]+/", "/", output)
    name = f"wheelfarm_unit_{hashlib.sha256(for_any_python.encode()).hexdigest()[:16]}"
    return ["--objdir-as-tempdir", f"-DWHEELFARM_UNIT={name}", "-include", settings["unit_header"]]


def command(tool: str, arguments: Sequence[str], settings: Settings) -> list[str]:
    program = settings["tools"][tool]
    if list(arguments) in ([], ["-v"]) or any(map(_QUESTIONS.fullmatch, arguments)):
        return [program, *arguments]
    includes = [word for folder in settings["includes"] for word in ("-isystem", folder)]
    if tool == "nvcc":
        words = _without_owned_options([*arguments, *settings["nvcc"]])
        owned = ["-ccbin", settings["tools"]["c++"], *settings["gencode"]]
        owned += _repeatable(words, settings)
        return [program, *_with_standard(words, settings["standard"]), *includes, *owned]
    if "-shared" in arguments:
        return [settings["tools"]["c++"], *arguments, *settings["link"]]
    if any(word.endswith(".c") for word in arguments):
        return [program, *arguments, *includes]
    words = _with_standard([*arguments, *settings["cxx"]], settings["standard"])
    return [program, *words, *includes]
