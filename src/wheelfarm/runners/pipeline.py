"""One cell in its farm's books: whether it is up to date, and the record of each attempt."""

import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from wheelfarm.build.fast_path import takes_shortcuts
from wheelfarm.build.key import keys_for
from wheelfarm.errors import WheelfarmError, explained
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.recipe.snapshot import snapshot_of
from wheelfarm.records import BuildRecord, FailureRecord, Product, Records
from wheelfarm.runners.stages import Stages
from wheelfarm.sources.fetch import Fetcher
from wheelfarm.sources.origin import Origin, origins
from wheelfarm.support.process import append_to_log
from wheelfarm.toolchain.provision import Provisioner, ToolchainLock


@dataclass(frozen=True)
class Built:
    cell: Cell
    record: BuildRecord
    reused: bool


@dataclass(frozen=True)
class Failed:
    cell: Cell
    stage: str
    error: WheelfarmError
    log: Path | None


Outcome = Built | Failed


def new_log(cell: Cell, farm: Farm) -> Path:
    when = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:4]}"
    return farm.home / "logs" / cell.recipe.name / f"{cell.target.slug}-{when}.log"


class CellRun:
    def __init__(self, cell: Cell, origins: list[Origin], records: Records) -> None:
        self.cell, self.origins, self.log = cell, origins, new_log(cell, records.farm)
        self._farm, self._records = records.farm, records
        self.shortcuts = takes_shortcuts(cell, records.farm)

    def build_here(self, farm: Farm, fetcher: Fetcher) -> Outcome:
        """`farm` is the records' farm, perhaps with fewer jobs."""
        cell, stages = self.cell, Stages(self.cell, self.origins, farm, fetcher, self.log)
        try:
            with self.exclusively(), farm.cache.scratch() as work:
                lock = self.lock(work)
                if built := self.up_to_date(lock):
                    return built
                farm.progress.note(f"Building {cell}")
                product, files = stages.run(lock, work)
                stages.current = "record"
                return self.record(product, files, lock)
        except (WheelfarmError, OSError) as error:
            return self.failed(stages.current, error)

    def exclusively(self) -> AbstractContextManager[None]:
        return self._farm.mutexes.hold(f"{self.cell.recipe.name}-{self.cell.target.slug}")

    def lock(self, work: Path) -> ToolchainLock:
        spec = self.cell.recipe.spec
        provisioner = Provisioner(self._farm, self.cell.target, work, self.log)
        return provisioner.lock([*spec.build.requires, *spec.dependencies])

    def keys(self, lock: ToolchainLock) -> list[str]:
        """The build key for each origin, best first."""
        return [keys_for(self.cell, each, lock, self.shortcuts).build for each in self.origins]

    def up_to_date(self, lock: ToolchainLock) -> Built | None:
        records = sorted(self._records.builds(), key=lambda record: record.finished)
        for key in self.keys(lock):
            for record in records:
                if record.build_key == key and self._records.is_intact(record):
                    return Built(self.cell, record, reused=True)
        return None

    def record(self, product: Product, files: Sequence[Path], lock: ToolchainLock) -> Built:
        """The record comes last, so that it never names a file that is not there."""
        cell, records = self.cell, self._records
        for path in files:
            records.keep(path)
        record = BuildRecord(
            **dict(product),
            **self._attempt(),
            toolchain=lock.versions,
            tested_torch=f"{cell.target.torch_version}+{cell.target.variant}",
            shortcuts=self.shortcuts,
            recipe_input=records.keep_input(snapshot_of(cell.recipe)),
            toolchain_input=records.keep_input(lock),
        )
        records.add_build(record)
        return Built(cell, record, reused=False)

    def failed(self, stage: str, raised: WheelfarmError | OSError) -> Failed:
        error = explained(raised)
        with suppress(OSError):  # the disk may be the cause
            append_to_log(self.log, f"FAILED at {stage}: {error}")
            failure = FailureRecord(**self._attempt(), stage=stage, error=error.cause)
            self._records.add_failure(failure)
        return Failed(self.cell, stage, error, self.log if self.log.exists() else None)

    def _attempt(self) -> dict[str, Any]:
        return {
            "recipe": self.cell.recipe.name,
            "recipe_digest": self.cell.recipe.digest,
            "target": self.cell.target,
            "log": self.log.relative_to(self._farm.home).as_posix(),
        }


def runs_for(cells: Sequence[Cell], farm: Farm, checkout: Path | None) -> list[CellRun]:
    recipes, records = {cell.recipe.digest: cell.recipe for cell in cells}, Records(farm)
    sources = {
        digest: origins(recipe, farm, farm.settings.sources, checkout)
        for digest, recipe in recipes.items()
    }
    return [CellRun(cell, sources[cell.recipe.digest], records) for cell in cells]
