"""Where a cell's source may come from. Naming it takes no network, so build keys take none."""

from dataclasses import dataclass
from pathlib import Path

from wheelfarm.errors import InputError
from wheelfarm.farm import Farm
from wheelfarm.recipe.model import Recipe, Sdist, SourceKind
from wheelfarm.records import SourcePart
from wheelfarm.settings import SourcePolicy
from wheelfarm.sources import folder
from wheelfarm.support.process import redact


@dataclass(frozen=True)
class Origin:
    kind: SourceKind
    parts: tuple[SourcePart, ...]
    folder: Path | None = None

    def __str__(self) -> str:
        return ", ".join(f"{part.name} {part.version or part.digest[:12]}" for part in self.parts)


def origins(
    recipe: Recipe, farm: Farm, policy: SourcePolicy, checkout: Path | None
) -> list[Origin]:
    """The origins to try, best first."""
    if checkout:
        return [_from_folder("local", checkout, farm)]
    fallback = Origin("fallback", tuple(map(_sdist_part, recipe.spec.fallback)))
    if policy == "fallback" and fallback.parts:
        return [fallback]
    upstream = _upstream(recipe, farm)
    return [upstream, fallback] if policy == "auto" and fallback.parts else [upstream]


def _upstream(recipe: Recipe, farm: Farm) -> Origin:
    source = recipe.spec.source
    if source.git and source.commit:
        part = SourcePart(kind="git", name=redact(source.git), digest=source.commit)
        return Origin("upstream", (part,))
    if source.pypi:
        return Origin("upstream", (_sdist_part(source.pypi),))
    assert source.path
    return _from_folder("upstream", recipe.path.parent / source.path, farm)


def _sdist_part(sdist: Sdist) -> SourcePart:
    return SourcePart(kind="sdist", name=sdist.project, version=sdist.version, digest=sdist.sha256)


def _from_folder(kind: SourceKind, path: Path, farm: Farm) -> Origin:
    path = path.resolve()
    if not path.is_dir():
        raise InputError(f"The source folder {path} does not exist.", "Correct its path.")
    part = SourcePart(kind="folder", name=path.name, digest=folder.digest(path, farm.own_folders))
    return Origin(kind, (part,), path)
