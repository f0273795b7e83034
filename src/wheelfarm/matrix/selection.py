"""From selectors to targets."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from wheelfarm.errors import InputError
from wheelfarm.matrix import facts, spelling
from wheelfarm.matrix.facts import LINUX, PLATFORMS, in_order, numeric
from wheelfarm.matrix.target import Target, all_targets, default_archs, why_impossible

ALL = "all"
MAX_COMBINATIONS = 5000

_AXES = ("torch", "cuda", "python", "platform")
_Wanted = dict[str, str]


@dataclass(frozen=True)
class Selection:
    """Each axis holds spelt-out values, or ALL, or nothing if the user left it open."""

    torch: tuple[str, ...] = ()
    cuda: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    platform: tuple[str, ...] = ()
    arch: tuple[str, ...] = ()


@dataclass(frozen=True)
class Preference:
    """How to close an open axis when one target is wanted, not all."""

    python: str
    platform: str
    torch: str | None = None


def parse_axis(axis: str, texts: Iterable[str]) -> tuple[str, ...]:
    """Raises ValueError. One text may hold a list, as TORCH_CUDA_ARCH_LIST does."""
    spell: Callable[[str], str] = getattr(spelling, axis)
    separator = r"[,;\s]+" if axis == "arch" else "[,;]"
    words = [word for text in texts for word in re.split(separator, text.strip(" ,;"))]
    values = [ALL if word.strip().lower() == ALL else spell(word) for word in words]
    if ALL in values:
        return () if axis == "arch" else (ALL,)
    return in_order(values) if axis == "arch" else tuple(dict.fromkeys(values))


def select(selection: Selection, preference: Preference | None = None) -> list[Target]:
    """The targets that fit. A combination that nothing fits yields one impossible target.

    An open axis means every value, or with a `preference` the one that suits it best.
    """
    spread = [axis for axis in _AXES if ALL in getattr(selection, axis)]
    targets: list[Target] = []
    for wanted in _combinations(selection):
        fitting = [
            target
            for target in _possible(selection.arch, wanted)
            if "cuda" in wanted or _cuda_is_implied(target, selection)
        ]
        if not fitting:
            targets.append(_impossible(wanted, selection.arch, preference))
        elif preference:
            targets += _best_of_each(fitting, spread, preference)
        else:
            targets += fitting
    return sorted(set(targets), key=lambda target: target.sort_key)


def matches(selection: Selection, target: Target) -> bool:
    """Whether the selectors, taken as a plain filter, let `target` through."""
    return (not selection.arch or selection.arch == target.archs) and any(
        _has(target, wanted) for wanted in _combinations(selection)
    )


def nearest(target: Target, acceptable: Callable[[Target], bool]) -> Target | None:
    """The possible target that asks the least change of someone who wanted `target`."""

    def distance(other: Target) -> tuple[object, ...]:
        return (
            other.platform != (target.platform if target.platform in PLATFORMS else LINUX),
            _gap(other.torch, target.torch),
            _gap(other.python, target.python),
            _gap(other.cuda, target.cuda),
        )

    archs = () if target.has_default_archs else target.archs
    return min(filter(acceptable, _possible(archs, {})), key=distance, default=None)


def _combinations(selection: Selection) -> Iterator[_Wanted]:
    choices = [getattr(selection, axis) or (ALL,) for axis in _AXES]
    for count, values in enumerate(itertools.product(*choices)):
        if count == MAX_COMBINATIONS:
            raise InputError(
                f"The selectors make more than {MAX_COMBINATIONS} combinations.",
                f"Name fewer values, or `{ALL}`.",
            )
        wanted = {axis: value for axis, value in zip(_AXES, values, strict=True) if value != ALL}
        if "+" in wanted.get("torch", ""):
            wanted["torch"], variant = wanted["torch"].split("+")
            if wanted.setdefault("cuda", spelling.cuda(variant)) != spelling.cuda(variant):
                raise InputError(
                    f"torch {wanted['torch']}+{variant} contradicts CUDA {wanted['cuda']}.",
                    "Name the CUDA version once.",
                )
        yield wanted


def _has(target: Target, wanted: _Wanted) -> bool:
    return all(getattr(target, axis) == value for axis, value in wanted.items())


def _possible(archs: tuple[str, ...], wanted: _Wanted) -> list[Target]:
    targets = [target for target in all_targets() if _has(target, wanted)]
    if not archs:
        return targets
    narrowed = (replace(target, archs=archs) for target in targets)
    return [target for target in narrowed if not why_impossible(target)]


def _cuda_is_implied(target: Target, selection: Selection) -> bool:
    torch_alone = bool(selection.torch) and not selection.cuda
    return not torch_alone or target.cuda == target.release.default_cuda


def _gap(one: str, other: str) -> int:
    (major, minor), (other_major, other_minor) = numeric(one), numeric(other)
    return abs((major - other_major) * 100 + minor - other_minor)


def _best_of_each(
    targets: Sequence[Target], spread: Sequence[str], preference: Preference
) -> Iterable[Target]:
    def suitability(target: Target) -> tuple[object, ...]:
        return (
            target.platform == preference.platform,
            target.torch == preference.torch,
            target.cuda == target.release.default_cuda,
            -_gap(target.python, preference.python),
            target.sort_key,
        )

    return {
        tuple(getattr(target, axis) for axis in spread): target
        for target in sorted(targets, key=suitability)
    }.values()


def _impossible(wanted: _Wanted, archs: tuple[str, ...], preference: Preference | None) -> Target:
    """Close the open axes with values that are not themselves to blame."""
    releases = facts.torch_releases()
    platform = wanted.get("platform", preference.platform if preference else LINUX)
    with_cuda = [minor for minor, release in releases.items() if wanted.get("cuda") in release.cuda]
    torch = wanted.get("torch", (with_cuda or list(releases))[-1])
    release = releases[min(releases, key=lambda minor: _gap(minor, torch))]
    cuda = wanted.get("cuda", release.default_cuda)
    python = wanted.get("python", release.pythons_on(platform)[-1])
    return Target(torch, cuda, python, platform, archs or default_archs(torch, cuda))
