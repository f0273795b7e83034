"""Installs a systemd user service that runs `wheelfarm worker`, on Linux or WSL2."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

WHEELFARM = Path(__file__).resolve().with_name("wheelfarm")
SERVICE = """\
[Unit]
Description=wheelfarm worker

[Service]
Environment={home}
ExecStart=/bin/sh {program} worker --scheduler {address}
Restart=always
RestartSec=15

[Install]
WantedBy=default.target
"""
NO_SYSTEMD = """\
The service is written, but systemd did not start it.
On WSL2, put `systemd=true` under `[boot]` in /etc/wsl.conf, run `wsl --shutdown` in Windows,
and run this again."""


def quoted(text: object) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("\n", "\\n")):
        text = str(text).replace(special, escaped)
    return f'"{text}"'


def main() -> None:
    parser = argparse.ArgumentParser(prog="setup-worker", description=__doc__)
    parser.add_argument("address", help="the scheduler's, such as tls://farm.example.org:8786")
    parser.add_argument("certificate", type=Path, help="from `wheelfarm certificate FILE`")
    given = parser.parse_args()
    if not given.certificate.is_file():
        sys.exit(f"{given.certificate} is not a file. Make it with `wheelfarm certificate FILE`.")
    if not shutil.which("git"):
        sys.exit("wheelfarm needs git. Install it, and run this again.")

    home = Path.home() / ".local/share/wheelfarm-worker"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / "cluster.pem").touch(0o600)
    (home / "cluster.pem").write_bytes(given.certificate.read_bytes())
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    service = config / "systemd/user/wheelfarm-worker.service"
    service.parent.mkdir(parents=True, exist_ok=True)
    words = {"program": WHEELFARM, "address": given.address}
    service.write_text(
        SERVICE.format(
            home=quoted(f"WHEELFARM_HOME={home}"),
            **{name: quoted(word).replace("$", "$$") for name, word in words.items()},
        ),
        encoding="utf-8",
    )
    try:
        for verb in (["daemon-reload"], ["enable", service.name], ["restart", service.name]):
            subprocess.run(["systemctl", "--user", *verb], check=True)
        subprocess.run(["loginctl", "enable-linger"], check=True)  # or it stops at log-out
    except (OSError, subprocess.CalledProcessError):
        sys.exit(NO_SYSTEMD)
    print(f"Started. Follow it with: journalctl --user -fu {service.stem}")


if __name__ == "__main__":
    main()
