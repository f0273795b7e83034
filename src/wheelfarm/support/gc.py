"""Freeing the disk that the caches hold."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wheelfarm.errors import WheelfarmError
from wheelfarm.support.cache import Cache
from wheelfarm.support.files import PARTIAL_PREFIX, remove

_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Collected:
    removed: tuple[Path, ...]
    freed_bytes: int
    kept_bytes: int


def collect(cache: Cache, unused_days: float, dry_run: bool) -> Collected:
    """Remove the entries that no build has used for `unused_days`."""
    with cache.locks.hold("gc"):
        if not cache.sweep():
            raise WheelfarmError(
                "Another wheelfarm is using the cache.", "Run gc again when it has finished."
            )
        cutoff = time.time() - unused_days * _DAY_SECONDS
        entries = [
            path
            for shelf in cache.shelves
            for path in sorted(shelf.glob("*"))
            if path.name != ".mutexes"
        ]
        stores = [store for store in (cache.uv, cache.conda) if store.exists()]
        doomed = [path for path in entries if path.lstat().st_mtime <= cutoff]
        toolchains = [path for path in entries if path.parent == cache.toolchains]
        # Toolchains are hard links into the package stores, so nothing is freed until both go.
        if not toolchains or set(toolchains) & set(doomed):
            doomed += stores
        kept = _blocks(path for path in entries + stores if path not in doomed)
        freed = sum(size for inode, size in _blocks(doomed).items() if inode not in kept)
        if not dry_run:
            for path in doomed:
                # Renamed first, so that an interrupted gc leaves no half entry in use.
                shelf = cache.toolchains if path in stores else path.parent
                shelf.mkdir(exist_ok=True)
                grave = shelf / f"{PARTIAL_PREFIX}{path.name}"
                remove(path if path.is_symlink() else path.replace(grave))
        return Collected(tuple(doomed), freed, sum(kept.values()))


def _blocks(roots: Iterable[Path]) -> dict[tuple[int, int], int]:
    sizes = {}
    for root in roots:
        below = (os.path.join(top, name) for top, _, names in os.walk(root) for name in names)
        for path in (str(root), *below):
            status = os.lstat(path)
            sizes[status.st_dev, status.st_ino] = status.st_size
    return sizes
