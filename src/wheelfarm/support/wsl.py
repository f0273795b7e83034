"""What differs under WSL2."""

import os
import re
from pathlib import Path

DRIVER_FOLDER = Path("/usr/lib/wsl/lib")

_KERNEL = Path("/proc/sys/kernel/osrelease")
_MOUNTS = Path("/proc/self/mounts")


def is_wsl() -> bool:
    return _KERNEL.exists() and "microsoft" in _KERNEL.read_text().lower()


def is_on_windows_drive(path: Path) -> bool:
    """Such as /mnt/c, which is many times slower, ignores letter case and loses permissions."""
    if not is_wsl():
        return False
    real, deepest, found = Path(os.path.realpath(path)), 0, False
    for line in _MOUNTS.read_text(errors="surrogateescape").splitlines():
        _, point, kind, options, *_ = line.split(" ")
        mount = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), point))
        if real.is_relative_to(mount) and len(mount.parts) >= deepest:
            deepest = len(mount.parts)
            found = kind in ("drvfs", "virtiofs") or "aname=drvfs" in options
    return found


def own_search_path() -> str:
    """PATH without the Windows folders that WSL appends, whose `python` or `git` would not do."""
    entries = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(entry for entry in entries if not is_on_windows_drive(Path(entry)))
