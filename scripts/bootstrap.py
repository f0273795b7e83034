"""Makes a virtual environment for this checkout, then runs a module in it.

    bootstrap.py wheelfarm ARGS...    the product
    bootstrap.py nox ARGS...          the tests

It uses the standard library alone, and syntax old enough to tell an old Python what is wrong.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import urllib.request
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OLDEST_PYTHON = (3, 11)
REQUIREMENTS = {"wheelfarm": ["--editable", f"{ROOT}[cluster,containers]"], "nox": ["nox", "uv"]}
# pip's own zip application, for Debian and Ubuntu, whose Python comes without pip or ensurepip.
PIP_ZIPAPP = os.environ.get("WHEELFARM_PIP_ZIPAPP", "https://bootstrap.pypa.io/pip/pip.pyz")


def installer(folder: Path) -> list[str]:
    python = str(folder / "bin/python")
    if importlib.util.find_spec("ensurepip"):
        tried = subprocess.run([python, "-m", "ensurepip"], capture_output=True)
        if tried.returncode == 0:
            return [python, "-m", "pip", "install", "--disable-pip-version-check"]
    if shutil.which("uv"):
        return ["uv", "pip", "install", "--python", python]
    with urllib.request.urlopen(PIP_ZIPAPP, timeout=60) as reply:
        (folder / "pip.pyz").write_bytes(reply.read())
    return [python, str(folder / "pip.pyz"), "install"]


def set_up(name: str) -> Path:
    folder = ROOT / ".venvs" / name
    inputs = [(ROOT / file).read_bytes() for file in ("pyproject.toml", "constraints.txt")]
    wanted = hashlib.sha256(b"".join([os.fsencode(ROOT), *inputs])).hexdigest()
    python, stamp = folder / "bin/python", folder / "made-from"
    folder.parent.mkdir(exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            print(f"Setting up {folder}", file=sys.stderr)
            venv.create(folder, clear=True, symlinks=True)
            options = ["--quiet", "--constraint", "constraints.txt", *REQUIREMENTS[name]]
            subprocess.run([*installer(folder), *options], check=True, cwd=ROOT, stdout=sys.stderr)
            stamp.write_text(wanted)  # last, so that an interrupted set-up starts again
    return python


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        # The active Python is often a research project's old one, with a newer one beside it.
        newer = (shutil.which(f"python3.{minor}") for minor in range(OLDEST_PYTHON[1], 20))
        for other in filter(None, newer):
            if subprocess.run([other, "-V"], capture_output=True).returncode == 0:
                os.execv(other, [other, *sys.argv])
        sys.exit("wheelfarm needs Python 3.11 or newer. Install one and put it on the PATH.")
    name, *arguments = sys.argv[1:]
    try:
        python = set_up(name)
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Set-up failed: {error}\nCheck the network and the free disk, then run again.")
    os.execv(python, [str(python), "-P", "-m", name, *arguments])


if __name__ == "__main__":
    main()
