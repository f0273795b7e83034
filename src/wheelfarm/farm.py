"""One farm: its home, its caches and its settings."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import platformdirs

from wheelfarm.recipe.library import load_recipes
from wheelfarm.recipe.model import Recipe
from wheelfarm.settings import Settings, load_settings
from wheelfarm.support import mirrors
from wheelfarm.support.cache import Cache
from wheelfarm.support.locking import Locks
from wheelfarm.support.progress import Progress

_GENERATED = ("locks", "logs", "records", "wheels", "wheelhouse-index", ".wheelfarm")


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()


@dataclass(frozen=True)
class Farm:
    home: Path
    cache: Cache
    settings: Settings
    progress: Progress

    @classmethod
    def from_environment(cls, progress: Progress) -> Self:
        home = _folder("WHEELFARM_HOME", Path.cwd())
        cache = _folder("WHEELFARM_CACHE", platformdirs.user_cache_path("wheelfarm"))
        compile_cache = _folder("WHEELFARM_COMPILE_CACHE", cache / "compiled")
        settings = load_settings(home / "wheelfarm.toml")
        return cls(home, Cache(cache, compile_cache, progress), settings, progress)

    @cached_property
    def mirrors(self) -> mirrors.Mirrors:
        own, bundle = self.settings.mirrors, self.settings.ca_bundle
        bundle_path = self.home / Path(bundle).expanduser() if bundle else None
        return mirrors.discover(own.pypi, own.torch, own.conda, bundle_path)

    @property
    def mutexes(self) -> Locks:
        return Locks(self.home / ".wheelfarm", self.progress)

    @property
    def own_folders(self) -> set[Path]:
        """What wheelfarm writes to, which is never part of a local source tree."""
        return {self.cache.root, self.cache.compiled, *(self.home / name for name in _GENERATED)}

    @property
    def index_root(self) -> Path:
        return self.home / "wheelhouse-index"

    def recipes(self, names: Sequence[str]) -> list[Recipe]:
        return load_recipes(self.home / "recipes", names, self.settings.revisions)
