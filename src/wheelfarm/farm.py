"""One farm: its home, its caches and its settings."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import platformdirs

from wheelfarm.errors import InputError
from wheelfarm.recipe.library import load_recipes
from wheelfarm.recipe.model import Recipe
from wheelfarm.settings import Settings, load_settings
from wheelfarm.support import mirrors, wsl
from wheelfarm.support.cache import Cache
from wheelfarm.support.locking import Locks
from wheelfarm.support.progress import Progress

_GENERATED = ("locks", "logs", "records", "wheels", "wheelhouse-index", ".wheelfarm")
_SECRET = ("wheelfarm.toml", "cluster.pem", "cluster-authority.pem")


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()


def _cache_folder(variable: str, default: Path) -> Path:
    if wsl.is_on_windows_drive(folder := _folder(variable, default)):
        raise InputError(
            f"The cache {folder} is on a Windows drive, where toolchains do not work.",
            f"Set {variable} to a folder on WSL's own disk, such as one under /home.",
        )
    return folder


@dataclass(frozen=True)
class Farm:
    home: Path
    cache: Cache
    settings: Settings
    progress: Progress

    @classmethod
    def from_environment(cls, progress: Progress) -> Self:
        home = _folder("WHEELFARM_HOME", Path.cwd())
        cache = _cache_folder("WHEELFARM_CACHE", platformdirs.user_cache_path("wheelfarm"))
        compile_cache = _cache_folder("WHEELFARM_COMPILE_CACHE", cache / "compiled")
        settings = load_settings(home / "wheelfarm.toml")
        return cls(home, Cache(cache, compile_cache, progress), settings, progress)

    def with_settings(self, **changes: object) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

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
        """What is wheelfarm's, and so never part of a local source tree."""
        in_home = (self.home / name for name in (*_GENERATED, *_SECRET))
        return {self.cache.root, self.cache.compiled, *in_home}

    @property
    def certificate(self) -> Path:
        return self.home / "cluster.pem"

    @property
    def authority(self) -> Path:
        return self.home / "cluster-authority.pem"

    @property
    def index_root(self) -> Path:
        return self.home / "wheelhouse-index"

    def recipes(self, names: Sequence[str]) -> list[Recipe]:
        return load_recipes(self.home / "recipes", names, self.settings.revisions)
