"""`plan` and `status`."""

import json
from typing import Annotated, Literal

import typer

from wheelfarm.cli.selectors import Chosen, takes_selectors
from wheelfarm.cli.terminal import print_table, say
from wheelfarm.index.gate import archs_that_ran
from wheelfarm.matrix.selection import Selection
from wheelfarm.recipe.cells import Cell
from wheelfarm.records import Records
from wheelfarm.runners.estimate import estimate
from wheelfarm.runners.shards import shards
from wheelfarm.runners.status import CellStatus, statuses

_COLUMNS = ("RECIPE", "TORCH", "CUDA", "PYTHON", "PLATFORM")


def _fields(cell: Cell) -> dict[str, object]:
    target = cell.target
    return {
        "recipe": cell.recipe.name,
        "torch": target.torch,
        "cuda": target.cuda,
        "python": target.python,
        "platform": target.platform,
        "archs": list(target.archs),
    }


def _columns(cell: Cell) -> list[str]:
    return [str(_fields(cell)[column.lower()]) for column in _COLUMNS]


def _architectures(cell: Cell) -> str:
    return f"{' '.join(cell.target.archs)}+PTX"


@takes_selectors
def plan(
    chosen: Chosen,
    format: Annotated[Literal["table", "json", "github"], typer.Option()] = "table",
) -> None:
    """List cells, and why any is excluded."""
    cells = chosen.every_cell()
    if format == "json":
        print(json.dumps([_fields(cell) | {"excluded": cell.excluded} for cell in cells], indent=1))
    elif format == "github":
        jobs = [
            {
                "name": shard.name,
                "platform": shard.cells[0].target.platform,
                "cells": len(shard.cells),
                "arguments": shard.arguments,
            }
            for shard in shards([cell for cell in cells if not cell.obstacle])
        ]
        print(json.dumps({"include": jobs}))
    else:
        rows = [
            [
                *_columns(cell),
                f"excluded: {why}" if (why := cell.excluded) else _architectures(cell),
            ]
            for cell in cells
        ]
        print_table([*_COLUMNS, "GPU ARCHITECTURES"], rows)
        _say_estimate([cell for cell in cells if not cell.obstacle], Records(chosen.farm))


def _say_estimate(cells: list[Cell], records: Records) -> None:
    cost = estimate(cells, records)
    disk = f"{cost.toolchains_gb:.0f} GB of toolchains"
    if cost.core_hours:
        work = f"{cost.core_hours:.1f} CPU-hours, {cost.wheels_gb:.2f} GB of wheels"
        say(f"\n{len(cells)} cells: about {work} and {disk}.")
        if cost.unknown:
            say(f"Not counted, as there is no record of {', '.join(cost.unknown)}.")
    elif cells:
        say(f"\n{len(cells)} cells: about {disk}. Their time can be estimated after a build.")


@takes_selectors
def status(
    chosen: Chosen,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of objects.")] = False,
) -> None:
    """Show where each cell stands. With no selector, only cells that were tried."""
    planned = [] if chosen.selection == Selection() else chosen.every_cell()
    found = statuses(chosen.farm, chosen.recipes, chosen.selection, planned)
    if as_json:
        print(json.dumps([_status_fields(each, Records(chosen.farm)) for each in found], indent=1))
    elif found:
        rows = [
            [*_columns(each.cell), each.state, _detail(each, Records(chosen.farm))]
            for each in found
        ]
        print_table([*_COLUMNS, "STATE", "DETAIL"], rows)
    else:
        say(f"Nothing was built in {chosen.farm.home} yet. Try `wheelfarm run`.")


def _status_fields(status: CellStatus, records: Records) -> dict[str, object]:
    build, attempt = status.build, status.build or status.failure
    wheel = build and records.path_of(build.wheel)
    return _fields(status.cell) | {
        "state": status.state,
        "wheel": str(wheel) if wheel and wheel.is_file() else None,
        "sha256": build and build.wheel.sha256,
        "version": build and build.version,
        "source": build and build.source_kind,
        "archs_tested": archs_that_ran(records.gpu_tests(build.wheel)) if build else [],
        "log": attempt and str(records.farm.home / attempt.log),
        "reason": status.failure.error if status.failure else status.cell.excluded,
    }


def _detail(status: CellStatus, records: Records) -> str:
    if status.failure:
        return f"at {status.failure.stage}; see {status.failure.log}"
    if not status.build:
        return status.cell.excluded or ""
    ran = archs_that_ran(records.gpu_tests(status.build.wheel))
    return f"{status.build.version}; {'ran on ' + ', '.join(ran) if ran else 'no GPU pass'}"
