"""Named locks between processes. The kernel releases them when their holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from wheelfarm.support.progress import Progress
from wheelfarm.support.stopping import raise_if_stopped


@dataclass(frozen=True)
class Locks:
    folder: Path
    progress: Progress

    def lock(self, name: str) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / f"{name}.lock")

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        lock = self.lock(name)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            with self.progress.task(f"Waiting for another wheelfarm ({name})"):
                while not lock.is_locked:
                    raise_if_stopped()
                    with suppress(Timeout):
                        lock.acquire(timeout=1)
        try:
            yield
        finally:
            lock.release()

    def is_held(self, name: str) -> bool:
        try:
            with self.lock(name).acquire(timeout=0):
                return False
        except Timeout:
            return True
