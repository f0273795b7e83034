"""How stages tell the user what they are doing, without knowing about terminals."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Advance(Protocol):
    def __call__(self, done: float, total: float | None) -> None: ...


class Progress:
    """Says nothing. The command line overrides both methods."""

    def note(self, text: str) -> None:
        pass

    @contextmanager
    def task(self, label: str) -> Iterator[Advance]:
        yield lambda done, total: None
