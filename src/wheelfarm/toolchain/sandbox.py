"""Running a build script where it sees only its inputs, and always at the same path.

nvcc names some kernels after their source's path, so equal bytes need an equal path.
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelfarm.errors import ToolchainError
from wheelfarm.farm import Farm
from wheelfarm.support import process
from wheelfarm.toolchain.model import Toolchain

FIXED_ROOT = "/wheelfarm"

_HOST_FILES = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"),
    "/sys/devices/system/cpu",  # torch reads it on import
)
_ISOLATION = (
    *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--hostname", "wheelfarm"),
    "--as-pid-1",  # or the compilers' CPU time would be reported to nobody
    *(word for path in _HOST_FILES for word in ("--ro-bind-try", path, path)),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
)


@dataclass(frozen=True)
class Sandbox:
    """Shows parts of one scratch folder at FIXED_ROOT. With no bubblewrap it changes nothing."""

    scratch: Path
    toolchain: Toolchain
    bubblewrap: Path | None = None

    def inside(self, text: str | Path) -> str:
        """`text` with its paths as a command sees them."""
        return str(text).replace(str(self.scratch), FIXED_ROOT) if self.bubblewrap else str(text)

    def run(
        self,
        command: process.Command,
        *,
        env: Mapping[str, str],
        cwd: Path,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        log: Path | None = None,
        on_line: process.LineHandler | None = None,
        timeout: float | None = None,
    ) -> process.Finished:
        """The toolchain is always readable. Every folder must be in the scratch folder."""
        words: list[str | Path] = [self.inside(word) for word in command]
        if self.bubblewrap:
            mounts = [("--ro-bind", path) for path in (*self.toolchain.folders, *readable)]
            mounts += [("--bind", path) for path in writable]
            words = [
                self.bubblewrap,
                *_ISOLATION,
                *(word for how, path in mounts for word in (how, str(path), self.inside(path))),
                *("--chdir", self.inside(cwd), "--", *words),
            ]
        env = {name: self.inside(value) for name, value in env.items()}
        return process.run(words, env=env, cwd=cwd, log=log, on_line=on_line, timeout=timeout)


def find_sandbox(farm: Farm, toolchain: Toolchain, scratch: Path) -> Sandbox:
    if farm.settings.sandbox == "off":
        return Sandbox(scratch, toolchain)
    # The host's comes second, because Ubuntu 24.04 can allow namespaces to that one alone.
    hosts = shutil.which("bwrap", path=process.SYSTEM_PATH)
    reason = ""
    for program in (toolchain.tools / "bin/bwrap", *([Path(hosts)] if hosts else [])):
        sandbox = Sandbox(scratch, toolchain, program)
        trial = sandbox.run(["true"], env={"PATH": process.SYSTEM_PATH}, cwd=toolchain.tools)
        if trial.code == 0:
            return sandbox
        reason = trial.tail(1).strip()
    if farm.settings.sandbox == "require":
        raise ToolchainError(
            f"There is no sandbox here, and wheelfarm.toml requires one ({reason}).",
            'Allow unprivileged user namespaces, or set sandbox = "auto".',
        )
    farm.progress.note(
        f"No sandbox here ({reason}). The build script can reach your files and the network, and "
        "a rebuild may give other bytes."
    )
    return Sandbox(scratch, toolchain)
