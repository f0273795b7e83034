"""Cutting a plan into the jobs of a GitHub Actions matrix."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wheelfarm.matrix.facts import in_order
from wheelfarm.matrix.target import Target
from wheelfarm.recipe.cells import Cell

MAX_JOBS = 256


@dataclass(frozen=True)
class Shard:
    """Some recipes on every Python of one torch build, which share a download and their objects."""

    cells: list[Cell]

    @property
    def recipes(self) -> list[str]:
        return sorted({cell.recipe.name for cell in self.cells})

    @property
    def name(self) -> str:
        target, (first, *others) = self.cells[0].target, self.recipes
        return f"{target.pair}-{target.platform}-{first}{f'-and-{len(others)}' if others else ''}"

    @property
    def arguments(self) -> str:
        """For `build`. No word needs quoting in any shell."""
        target = self.cells[0].target
        words = [*self.recipes, "--torch", target.torch, "--cuda", target.cuda]
        words += ["--platform", target.platform]
        for python in in_order(cell.target.python for cell in self.cells):
            words += ["--python", python]
        for arch in () if target.has_default_archs else target.archs:
            words += ["--arch", arch]
        return " ".join(words)


def shards(cells: Sequence[Cell], limit: int = MAX_JOBS) -> list[Shard]:
    """One recipe in each while the limit allows, and otherwise as few as it does."""
    builds: dict[Target, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        builds[replace(cell.target, python="")][cell.recipe.name].append(cell)
    groups = [list(by_recipe.values()) for by_recipe in builds.values()]
    largest = max(map(len, groups), default=1)
    fitting = (n for n in range(1, largest) if sum(-(-len(g) // n) for g in groups) <= limit)
    size = next(fitting, largest)
    return [
        Shard([cell for recipe in group[start : start + size] for cell in recipe])
        for group in groups
        for start in range(0, len(group), size)
    ]
