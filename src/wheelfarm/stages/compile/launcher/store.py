"""The results of single steps, kept beside ccache's objects."""

import hashlib
import json
import os
import tempfile
import zlib
from contextlib import suppress

MAX_BYTES = 4 << 30
_FOLDERS = 16  # each is trimmed by itself, so that a write lists only a part of the store


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Store:
    """Whatever cannot be read or written is a miss, so a damaged store only costs time."""

    def __init__(self, folder: str, max_bytes: int = MAX_BYTES) -> None:
        self._folder, self._max_bytes = folder, max_bytes

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, "steps", key[0], key)

    def get(self, key: str) -> bytes | None:
        with suppress(OSError, zlib.error), open(self._path(key), "rb") as stream:
            stored = zlib.decompress(stream.read())  # which checks a checksum
            with suppress(OSError):
                os.utime(self._path(key))
            if stored.startswith(key.encode()):
                return stored[len(key) :]
        return None

    def put(self, key: str, content: bytes) -> None:
        folder = os.path.dirname(self._path(key))
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as private:
                with open(f"{private}/new", "wb") as stream:
                    stream.write(zlib.compress(key.encode() + content, 1))
                os.replace(f"{private}/new", self._path(key))
            self._trim(folder)

    def _trim(self, folder: str) -> None:
        files = [(entry.stat(), entry.path) for entry in os.scandir(folder) if entry.is_file()]
        size = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            size += status.st_size
            if size > self._max_bytes // _FOLDERS:
                os.unlink(path)
