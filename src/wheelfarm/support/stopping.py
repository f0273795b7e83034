"""Stopping work in another thread, where Ctrl-C does not arrive."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Stopped(BaseException):
    """Unwinds a thread as Ctrl-C would. It is no failure, so nothing records it."""


class Stop:
    def __init__(self) -> None:
        self.requested = False
        self._lock = threading.Lock()
        self._actions: list[Callable[[], None]] = []

    def request(self) -> None:
        with self._lock:
            self.requested = True
            for action in self._actions:
                action()

    @contextmanager
    def governing(self) -> Iterator[None]:
        """Make this thread's work obey it."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def calling(self, action: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._actions.append(action)
        try:
            raise_if_stopped()
            yield
        finally:
            with self._lock:
                self._actions.remove(action)
        raise_if_stopped()


_current: ContextVar[Stop | None] = ContextVar("stop", default=None)


def raise_if_stopped() -> None:
    if (stop := _current.get()) and stop.requested:
        raise Stopped


@contextmanager
def interrupted_by(action: Callable[[], None]) -> Iterator[None]:
    """For a block that waits: a request calls `action`, which must end the wait."""
    with (_current.get() or Stop()).calling(action):
        yield
