"""One cell: skipped if it is up to date, otherwise built and recorded."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from wheelfarm.build.fast_path import takes_shortcuts
from wheelfarm.build.key import keys_for
from wheelfarm.errors import WheelfarmError, from_os_error
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.recipe.snapshot import snapshot_of
from wheelfarm.records import BuildRecord, FailureRecord, Records
from wheelfarm.runners.stages import Stages
from wheelfarm.sources import licenses
from wheelfarm.sources.fetch import Fetcher
from wheelfarm.sources.origin import Origin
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


def new_log(cell: Cell, farm: Farm) -> Path:
    when = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:4]}"
    return farm.home / "logs" / cell.recipe.name / f"{cell.target.slug}-{when}.log"


class CellRun:
    def __init__(self, cell: Cell, origins: list[Origin], fetcher: Fetcher, store: Records) -> None:
        self._cell, self._farm, self._records = cell, store.farm, store
        self._log = new_log(cell, store.farm)
        self._stages = Stages(cell, origins, store.farm, fetcher, self._log)

    def run(self) -> Built | Failed:
        cell, farm = self._cell, self._farm
        spec = cell.recipe.spec
        try:
            with farm.mutexes.hold(f"{spec.name}-{cell.target.slug}"), farm.cache.scratch() as work:
                provisioner = Provisioner(farm, cell.target, work, self._log)
                lock = provisioner.lock([*spec.build.requires, *spec.dependencies])
                if record := self._up_to_date(lock):
                    return Built(cell, record, reused=True)
                farm.progress.note(f"Building {cell}")
                return Built(cell, self._build(lock, work), reused=False)
        except WheelfarmError as error:
            return self._failed(error)
        except OSError as error:
            return self._failed(from_os_error(error))

    def _build(self, lock: ToolchainLock, work: Path) -> BuildRecord:
        cell, records, started = self._cell, self._records, time.monotonic()
        made = self._stages.run(lock, work)
        self._stages.current = "record"
        record = BuildRecord(
            recipe=cell.recipe.name,
            recipe_digest=cell.recipe.digest,
            target=cell.target,
            log=self._log.relative_to(self._farm.home).as_posix(),
            build_key=made.build_key,
            version=made.wheel.version,
            wheel=records.keep(made.wheel.path),
            dependencies=[records.keep(path) for path in made.dependencies],
            source_kind=made.source.origin.kind,
            source_parts=list(made.source.origin.parts),
            has_license_text=licenses.NOTICE not in made.source.licenses,
            toolchain=lock.versions,
            tested_torch=f"{cell.target.torch_version}+{cell.target.variant}",
            seconds=round(time.monotonic() - started, 1),
            shortcuts=takes_shortcuts(cell, self._farm),
            fixed_path=made.fixed_path,
            recipe_input=records.keep_input(snapshot_of(cell.recipe)),
            toolchain_input=records.keep_input(lock),
        )
        records.add_build(record)
        return record

    def _up_to_date(self, lock: ToolchainLock) -> BuildRecord | None:
        records = sorted(self._records.builds(), key=lambda record: record.finished)
        for origin in self._stages.origins:
            key = keys_for(self._cell, origin, lock, takes_shortcuts(self._cell, self._farm)).build
            for record in records:
                if record.build_key == key and self._records.is_intact(record):
                    return record
        return None

    def _failed(self, error: WheelfarmError) -> Failed:
        cell, stage = self._cell, self._stages.current
        with suppress(OSError):  # the disk may be the cause
            append_to_log(self._log, f"FAILED at {stage}: {error}")
            self._records.add_failure(
                FailureRecord(
                    recipe=cell.recipe.name,
                    recipe_digest=cell.recipe.digest,
                    target=cell.target,
                    log=self._log.relative_to(self._farm.home).as_posix(),
                    stage=stage,
                    error=error.cause,
                )
            )
        return Failed(cell, stage, error, self._log if self._log.exists() else None)
