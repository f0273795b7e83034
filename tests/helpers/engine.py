"""A Docker engine of the tests' own, with no network, and base images made here."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from helpers.commands import ok, run, wait_until

BASE = "wheelfarm-test-base"


@contextmanager
def engine():
    """Yields the variable that leads to it."""
    folder = Path(tempfile.mkdtemp(prefix="engine"))  # a socket's path must be short
    host = f"unix://{folder}/socket"
    places = [f"--{name}={folder / name}" for name in ("data-root", "exec-root", "pidfile")]
    offline = [f"--{name}=false" for name in ("iptables", "ip6tables", "ip-forward", "ip-masq")]
    with (folder / "log").open("w") as log:
        command = ["dockerd", f"--host={host}", *places, *offline, "--bridge=none"]
        daemon = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_until(lambda: daemon.poll() or not run("docker", "-H", host, "version").returncode)
        assert daemon.poll() is None, (folder / "log").read_text()
        ok(
            "mmdebstrap",
            "--variant=essential",
            "--include=libstdc++6",
            "bookworm",
            folder / "base.tar",
            *_apt_sources(),
        )
        ok("docker", "-H", host, "import", folder / "base.tar", BASE)
        yield host
    finally:
        daemon.terminate()
        daemon.wait()
        run("umount", folder / "exec-root/netns/default")
        shutil.rmtree(folder, ignore_errors=True)


def _apt_sources():
    """This machine's own, so that its mirror is used."""
    files = [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("debian*")]
    return [path for path in files if path.is_file() and path.stat().st_size]
