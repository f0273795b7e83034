"""What the back ends have in common. This one is the absence of any: it changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from wheelfarm.support import process
from wheelfarm.toolchain.model import Toolchain, Venv

# nvcc names some kernels after their source's path, so equal bytes need an equal path.
# This is cibuildwheel's, which cannot be changed.
FIXED_ROOT = "/project"
BUILD_OPTIONS = ("--no-isolation", "--skip-dependency-check")


@dataclass(frozen=True)
class Access:
    """What a command gets besides the toolchain. Every folder is in the scratch folder."""

    env: Mapping[str, str]
    cwd: Path
    writable: Sequence[Path]
    readable: Sequence[Path] = ()
    memory_gb: int = 8


@dataclass(frozen=True)
class Sandbox:
    scratch: Path
    toolchain: Toolchain

    name: ClassVar[str] = "none"
    fixed_path: ClassVar[bool] = False

    def inside(self, text: str | Path) -> str:
        """`text` with its paths as a command sees them."""
        return str(text).replace(str(self.scratch), FIXED_ROOT) if self.fixed_path else str(text)

    def run(
        self,
        command: process.Command,
        access: Access,
        log: Path | None = None,
        on_line: process.LineHandler | None = None,
        timeout: float | None = None,
    ) -> process.Finished:
        return process.run(
            command, env=access.env, cwd=access.cwd, log=log, on_line=on_line, timeout=timeout
        )

    def build_wheel(
        self,
        venv: Venv,
        project: Path,
        output: Path,
        access: Access,
        log: Path,
        on_line: process.LineHandler,
    ) -> process.Finished:
        options = ("--wheel", *BUILD_OPTIONS, "--outdir", output)
        return self.run([venv.python, "-m", "build", *options, project], access, log, on_line)

    def _mounts(self, access: Access) -> dict[Path, bool]:
        """Each folder that a command sees, and whether it may write there."""
        readable = dict.fromkeys((*self.toolchain.folders, *access.readable), False)
        return readable | dict.fromkeys(access.writable, True)
