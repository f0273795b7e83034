"""Run with CONFIG TOOL ARGUMENT...: tries a shortcut, and otherwise the plain command."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile

from .command import command, with_path_map, without_hidden_folders
from .config import (
    STEP_SETTINGS,
    STEPS_PROGRAM,
    LauncherConfig,
    PinnedFolders,
    Shortcuts,
    StepSettings,
)
from .exhaustion import is_exhaustion
from .includes import read_only_what_was_found
from .shortcuts import Shortcut, shortcut_for
from .unit import parse

# With any of these set, the command line no longer says what is compiled.
_HIDDEN_INPUTS = (
    *("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "INCLUDES", "SYSTEM_INCLUDES"),
    *("CPATH", "CPLUS_INCLUDE_PATH"),
)
_DEBUGS = re.compile(r"[ ,=']-(g(?!encode)|G|-debug|-device-debug)")


def _run(
    words: list[str], env: dict[str, str] | None = None
) -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def _step_settings(shortcut: Shortcut, root: str, shortcuts: Shortcuts, notes: str) -> StepSettings:
    def also_resolved(pinned: PinnedFolders) -> list[str]:
        return [*pinned["folders"], *map(os.path.realpath, pinned["folders"])]

    return StepSettings(
        store=shortcuts["store"],
        root=root,
        fixed_root=shortcuts["fixed_root"],
        notes=notes,
        folders={
            "toolkit": also_resolved(shortcuts["compilers"]),
            "torch": also_resolved(shortcuts["torch"]),
            "python": also_resolved(shortcuts["python"]),
        },
        compilers=shortcut.compilers,
        project=shortcut.project,
        asks_for_architecture=shortcut.asks_for_architecture,
    )


def _through_ccache(
    shortcut: Shortcut, root: str, shortcuts: Shortcuts
) -> tuple["subprocess.CompletedProcess[bytes]", str]:
    with tempfile.NamedTemporaryFile() as statistics, tempfile.NamedTemporaryFile() as notes:
        env = {name: text for name, text in os.environ.items() if not name.startswith("CCACHE_")}
        env |= {
            "CCACHE_DIR": shortcuts["store"],
            "CCACHE_CONFIGPATH": os.devnull,
            "CCACHE_TEMPDIR": tempfile.gettempdir(),
            "CCACHE_BASEDIR": root,
            "CCACHE_COMPILERCHECK": f"string:{shortcut.key}",
            "CCACHE_PATH": shortcuts["programs"],
            "CCACHE_PREFIX": STEPS_PROGRAM,
            STEP_SETTINGS: json.dumps(_step_settings(shortcut, root, shortcuts, notes.name)),
            # Otherwise ccache compares preprocessed text, which shows one GPU's branches.
            "CCACHE_DEPEND": "1",
            # Sources are always newly copied, and SOURCE_DATE_EPOCH fixes the time.
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime,time_macros",
            "CCACHE_STATSLOG": statistics.name,
        }
        # Each Python builds in a folder of its own, which only debug information records.
        if not _DEBUGS.search(shlex.join(shortcut.unit.command)):
            env["CCACHE_NOHASHDIR"] = "1"
        result = _run([shortcuts["ccache"], *shortcut.unit.command], env)
        if result.returncode and b"ccache: error" in result.stdout:
            return _run(shortcut.unit.command), "compiled, as the compile cache does not work"
        if b"cache_hit" in statistics.read():
            return result, "reused"
        return result, "; ".join(filter(None, ["compiled", notes.read().decode("latin-1")]))


def _try_shortcut(plain: list[str], config: LauncherConfig) -> int | None:
    """Return the exit code, or None if the plain command must run."""
    shortcuts = config["shortcuts"]
    if not shortcuts or not (unit := parse(plain)) or not os.path.isfile(unit.source):
        return None
    label = f"wheelfarm: {os.path.basename(unit.source)}:"
    hidden = any(map(os.environ.get, _HIDDEN_INPUTS))
    if hidden or not (shortcut := shortcut_for(unit, config, shortcuts)):
        print(label, "plain, as its inputs cannot all be found", flush=True)
        return None
    result, outcome = _through_ccache(shortcut, config["root"], shortcuts)
    if result.returncode and not is_exhaustion(result.returncode, result.stdout):
        print(label, f"plain, as this failed: {shlex.join(shortcut.unit.command)}", flush=True)
        return None
    if not result.returncode and not read_only_what_was_found(unit, shortcut.included, shortcuts):
        print(label, "plain, as it read a file that the launcher did not find", flush=True)
        return None
    print(label, "; ".join([outcome, *shortcut.taken]), flush=True)
    sys.stderr.buffer.write(result.stdout)
    return result.returncode


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as stream:
        config: LauncherConfig = json.load(stream)
    plain = command(sys.argv[2], without_hidden_folders(sys.argv[3:]), config)
    if (code := _try_shortcut(plain, config)) is not None:
        sys.exit(code)
    # A shortcut needs no such map, because ccache makes its paths relative.
    os.execv(plain[0], with_path_map(sys.argv[2], plain, config))
