"""Runs one command, and ends all of its descendants when it or wheelfarm ends.

wheelfarm holds this process's standard input open. The kernel closes it however wheelfarm dies,
even by SIGKILL. Process groups would not do, because ninja gives each compiler its own.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil

TIMED_OUT = 124
NOT_STARTED = 127
_PR_SET_CHILD_SUBREAPER = 36


def _end_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.2)


def main() -> int:
    line = sys.stdin.buffer.readline()
    if not line:
        return NOT_STARTED
    job = json.loads(line)
    if sys.platform == "linux":
        # Orphans then become our children rather than init's, so none is missed.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    finished = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: finished.set())
    try:
        child = subprocess.Popen(
            job["command"], env=job["env"], cwd=job["cwd"], stdin=subprocess.DEVNULL
        )
    except OSError as error:
        print(f"cannot run {job['command'][0]}: {error.strerror}")
        return NOT_STARTED

    def finish_after(wait: Callable[[], object]) -> None:
        wait()
        finished.set()

    for wait in (child.wait, lambda: os.read(0, 1)):
        threading.Thread(target=finish_after, args=(wait,), daemon=True).start()
    in_time = finished.wait(job["timeout"])
    code = child.returncode
    _end_descendants()
    if not in_time:
        print(f"stopped after {job['timeout']:g} seconds without finishing")
        return TIMED_OUT
    if code is None:
        return 128 + signal.SIGKILL
    if code < 0:
        print(f"ended by signal {-code} ({signal.strsignal(-code)})")
        return 128 - code
    return code


if __name__ == "__main__":
    sys.exit(main())
