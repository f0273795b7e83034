"""The provision stage: lock a target's tools, install them, and check them."""

import json
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from wheelfarm.errors import ToolchainError
from wheelfarm.farm import Farm
from wheelfarm.matrix.facts import LINUX, WINDOWS
from wheelfarm.matrix.target import Target
from wheelfarm.support.documents import Stored
from wheelfarm.support.files import sha256_json
from wheelfarm.toolchain import verify
from wheelfarm.toolchain.conda import Conda, CondaLock
from wheelfarm.toolchain.model import Toolchain
from wheelfarm.toolchain.packages import PackageLock, Packages

_TOOLS = ("bubblewrap", "ccache>=4.10", "python=3.12")


class ToolchainLock(Stored):
    format: Literal[1] = 1
    compilers: CondaLock
    python: CondaLock
    packages: PackageLock

    @property
    def digest(self) -> str:
        return sha256_json([self.compilers.digest, self.python.digest, self.packages.digest])

    @property
    def versions(self) -> dict[str, str]:
        pins = dict(pin.split("==") for pin in self.packages.pins)
        return {
            "nvcc": self.compilers.version_of("cuda-nvcc"),
            "gcc": self.compilers.version_of("gxx_linux-64"),
            "sysroot": self.compilers.version_of("sysroot_linux-64"),
            "python": self.python.version_of("python"),
            **{name: pins[name] for name in ("torch", "setuptools", "ninja")},
        }


def host_platform() -> str:
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    name = f"{system}-{platform.machine().lower()}"
    return "macos" if system == "macos" else name


def why_not_here(target: Target) -> str | None:
    """Why this machine cannot build a target that can exist."""
    if target.platform == WINDOWS:
        return "this release plans Windows cells but cannot build them"
    if host_platform() != LINUX:
        return f"building needs a {LINUX} machine, such as WSL2"
    if not target.toolkit.conda_forge:
        return f"conda-forge has no nvcc for CUDA {target.cuda}; choose CUDA 12.1 or newer"
    return None


@dataclass(frozen=True)
class Provisioner:
    farm: Farm
    target: Target
    scratch: Path
    log: Path | None

    @property
    def packages(self) -> Packages:
        return Packages(self.farm, self.target, self.scratch, self.log)

    @property
    def _conda(self) -> Conda:
        return Conda(self.farm, self.scratch, self.log)

    def lock(self, extra_requirements: Sequence[str]) -> ToolchainLock:
        target = self.target
        if reason := why_not_here(target):
            raise ToolchainError(f"Cannot provision {target}: {reason}.", "Choose another target.")
        compilers = [
            f"cuda-version={target.cuda}",
            # Without its own pin, a solve has paired a newer nvcc with this cuda-version.
            f"cuda-nvcc={target.cuda}",
            "cuda-cudart-dev",
            "cuda-cuobjdump",
            f"gxx_linux-64={target.toolkit.gcc}",
            "sysroot_linux-64=2.28",
        ]
        return ToolchainLock(
            compilers=self._conda.lock(f"cuda-{target.cuda}", compilers),
            python=self._conda.lock(f"python-{target.python}", [f"python={target.python}"]),
            packages=self.packages.lock(extra_requirements),
        )

    def provision(self, lock: ToolchainLock) -> Toolchain:
        target, scratch = self.target, self.scratch
        toolchain = Toolchain(
            scratch / "compilers",
            scratch / "python",
            scratch / "packages",
            scratch / "tools",
            target.python,
        )
        # They decide no byte of a wheel, so they are not part of its lock.
        toolchain.tools.symlink_to(self._conda.install("tools", self._conda.lock("tools", _TOOLS)))
        toolchain.compilers.symlink_to(self._conda.install(f"cuda-{target.cuda}", lock.compilers))
        python = self._conda.install(f"python-{target.python}", lock.python)
        toolchain.python_prefix.symlink_to(python)
        toolchain.packages.symlink_to(self.packages.install(lock.packages, python / "bin/python"))
        seen = self._observed(toolchain, lock)
        verify.require_match(seen, target)
        if unknown := verify.archs_unknown_to_the_matrix(seen, target):
            self.farm.progress.note(
                f"torch {seen.torch} also has code for {', '.join(unknown)}, which the default "
                "architectures lack. Name them with --arch if you need them."
            )
        return toolchain

    def _observed(self, toolchain: Toolchain, lock: ToolchainLock) -> verify.Observed:
        def create(path: Path) -> None:
            seen = verify.observe(toolchain, toolchain.make_venv(self.scratch / "probe"), self.log)
            path.write_text(json.dumps(asdict(seen)), encoding="utf-8")

        # Kept with the packages, so that a new copy of them is asked again.
        path = self.farm.cache.entry(toolchain.packages / f".observed-{lock.digest[:12]}", create)
        return verify.Observed(**json.loads(path.read_text(encoding="utf-8")))
