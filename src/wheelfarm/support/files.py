"""Writes that land whole or not at all, and hashes."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_PREFIX = ".partial-"


def sha256_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def sha256_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def bundled(in_package: str, in_checkout: str) -> Path:
    """One of the checkout's top folders, which an installed wheelfarm holds inside its package."""
    package = Path(__file__).parents[1]
    installed = package / in_package
    return installed if installed.is_dir() else package.parents[1] / in_checkout


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yield an unused path to fill with a file or folder, then rename it to `destination`."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}")
    try:
        yield partial
        if partial.is_file():
            with partial.open("rb+") as stream:
                os.fsync(stream.fileno())
        partial.replace(destination)
    finally:
        remove(partial)


def link_relatively(link: Path, target: Path) -> None:
    """So that it still holds when a sandbox shows both somewhere else."""
    link.symlink_to(os.path.relpath(target, link.parent))


def write_script(path: Path, line: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n", encoding="utf-8")
    path.chmod(0o755)


def write_atomically(destination: Path, content: bytes) -> None:
    with staged(destination) as partial:
        partial.write_bytes(content)


def write_if_changed(destination: Path, content: bytes) -> None:
    if not destination.is_file() or destination.read_bytes() != content:
        write_atomically(destination, content)


def copy_atomically(source: Path, destination: Path) -> None:
    with staged(destination) as partial:
        shutil.copyfile(source, partial)
