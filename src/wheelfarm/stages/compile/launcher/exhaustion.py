"""Telling the machine's faults from a shortcut's. Falling back would make bytes depend on luck."""

import re

_MESSAGE = re.compile(
    rb"Killed|signal 9|[Oo]ut of memory|memory exhausted|MemoryError|No space left"
)
_KILLED = 128 + 9  # as a shell reports it


def is_exhaustion(code: int, output: bytes) -> bool:
    return code < 0 or code == _KILLED or bool(_MESSAGE.search(output))
