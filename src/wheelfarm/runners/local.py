"""Building cells on this machine, one after another, each with every core."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.records import Records
from wheelfarm.runners.pipeline import Built, CellRun, Failed
from wheelfarm.sources.fetch import Fetcher
from wheelfarm.sources.origin import origins


def build_cells(
    cells: Sequence[Cell], farm: Farm, checkout: Path | None = None
) -> Iterator[Built | Failed]:
    """A failed cell does not stop the others."""
    recipes = {cell.recipe.digest: cell.recipe for cell in cells}
    sources = {
        digest: origins(recipe, farm, farm.settings.sources, checkout)
        for digest, recipe in recipes.items()
    }
    fetcher, records = Fetcher(farm), Records(farm)
    for cell in cells:
        yield CellRun(cell, sources[cell.recipe.digest], fetcher, records).run()
