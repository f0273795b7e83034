"""What building a plan from nothing would cost, going by this farm's records."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wheelfarm.recipe.cells import Cell
from wheelfarm.records import BuildRecord, Records

# docs/compile-cost.md has the measurements.
_GB_FOR_A_TORCH_BUILD, _GB_FOR_ANOTHER_PYTHON = 5.0, 0.4


@dataclass(frozen=True)
class Estimate:
    core_hours: float
    wheels_gb: float
    toolchains_gb: float
    # These recipes have no record, so the first two figures leave them out.
    unknown: list[str]


def estimate(cells: Sequence[Cell], store: Records) -> Estimate:
    """A recipe's dearest record stands for a first Python, its cheapest for each further one."""
    records: dict[str, list[BuildRecord]] = defaultdict(list)
    for record in store.builds():
        if store.path_of(record.wheel).is_file():
            records[record.recipe].append(record)
    costs = {
        name: (
            max(each.core_seconds / len(each.target.archs) for each in own),
            min(each.core_seconds for each in own),
            max(store.path_of(each.wheel).stat().st_size / len(each.target.archs) for each in own),
        )
        for name, own in records.items()
    }
    seconds, size, warm = 0.0, 0.0, set()
    for cell in cells:
        if cell.recipe.name in costs:
            first, further, wheel = costs[cell.recipe.name]
            group = (cell.recipe.name, replace(cell.target, python=""))
            seconds += further if group in warm else first * len(cell.target.archs)
            size += wheel * len(cell.target.archs)
            warm.add(group)
    targets = {cell.target for cell in cells}
    builds = len({(target.pair, target.platform) for target in targets})
    toolchains = builds * _GB_FOR_A_TORCH_BUILD + (len(targets) - builds) * _GB_FOR_ANOTHER_PYTHON
    unknown = sorted({cell.recipe.name for cell in cells} - set(costs))
    return Estimate(seconds / 3600, size / 1e9, toolchains, unknown)
