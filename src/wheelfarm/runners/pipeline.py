"""The way of one cell, from its source to a tested wheel with a record."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from wheelfarm.build.compile import compile_wheel
from wheelfarm.build.key import keys_for
from wheelfarm.errors import WheelfarmError, from_os_error
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.records import BuildRecord, FailureRecord, Records
from wheelfarm.sources import licenses
from wheelfarm.sources.fetch import Fetcher
from wheelfarm.sources.origin import Origin
from wheelfarm.support.process import append_to_log
from wheelfarm.testing.imports import import_test
from wheelfarm.toolchain.provision import Provisioner, ToolchainLock
from wheelfarm.wheels import dependencies
from wheelfarm.wheels.audit import audit
from wheelfarm.wheels.hook import needs_hook, write_hook_wheel
from wheelfarm.wheels.repair import repair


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


class CellRun:
    def __init__(self, cell: Cell, origins: list[Origin], farm: Farm, fetcher: Fetcher) -> None:
        self._cell, self._origins, self._farm, self._fetcher = cell, origins, farm, fetcher
        self._records = Records(farm)
        self._stage = "provision"
        when = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:4]}"
        self._log = farm.home / "logs" / cell.recipe.name / f"{cell.target.slug}-{when}.log"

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
                return Built(cell, self._build(provisioner, lock, work), reused=False)
        except WheelfarmError as error:
            return self._failed(error)
        except OSError as error:
            return self._failed(from_os_error(error))

    def _build(self, provisioner: Provisioner, lock: ToolchainLock, work: Path) -> BuildRecord:
        cell, spec, farm, log = self._cell, self._cell.recipe.spec, self._farm, self._log
        started = time.monotonic()

        self._stage = "fetch"
        source = self._fetcher.fetch(cell, self._origins, work / "source", log)
        keys = keys_for(cell, source.origin, lock)

        self._stage = "provision"
        toolchain = provisioner.provision(lock)
        uv = provisioner.packages
        needed = dependencies.collect(spec.dependencies, lock.packages.pins, uv, toolchain.python)
        hook = [write_hook_wheel(work)] if needs_hook(spec) else []

        self._stage = "compile"
        raw = compile_wheel(cell, source, toolchain, keys.compile, farm, work, log)

        self._stage = "repair"
        wheel = repair(raw, cell, source, toolchain, lock.versions, keys.build, work, log)

        self._stage = "audit"
        audit(wheel.path, cell.target, toolchain, work, log)

        self._stage = "import test"
        import_test([wheel.path, *hook], spec.tests.imports, toolchain, uv)

        self._stage = "record"
        record = BuildRecord(
            recipe=cell.recipe.name,
            recipe_digest=cell.recipe.digest,
            target=cell.target,
            log=log.relative_to(farm.home).as_posix(),
            build_key=keys.build,
            version=wheel.version,
            wheel=self._records.keep(wheel.path),
            dependencies=[self._records.keep(path) for path in (*needed, *hook)],
            source_kind=source.origin.kind,
            source_parts=list(source.origin.parts),
            has_license_text=licenses.NOTICE not in source.licenses,
            toolchain=lock.versions,
            tested_torch=f"{cell.target.torch_version}+{cell.target.variant}",
            seconds=round(time.monotonic() - started, 1),
        )
        self._records.add_build(record)
        return record

    def _up_to_date(self, lock: ToolchainLock) -> BuildRecord | None:
        records = sorted(self._records.builds(), key=lambda record: record.finished)
        for origin in self._origins:
            key = keys_for(self._cell, origin, lock).build
            for record in records:
                if record.build_key == key and self._records.is_intact(record):
                    return record
        return None

    def _failed(self, error: WheelfarmError) -> Failed:
        cell = self._cell
        with suppress(OSError):  # the disk may be the cause
            append_to_log(self._log, f"FAILED at {self._stage}: {error}")
            self._records.add_failure(
                FailureRecord(
                    recipe=cell.recipe.name,
                    recipe_digest=cell.recipe.digest,
                    target=cell.target,
                    log=self._log.relative_to(self._farm.home).as_posix(),
                    stage=self._stage,
                    error=error.cause,
                )
            )
        return Failed(cell, self._stage, error, self._log if self._log.exists() else None)
