"""The farm's side of a cluster. It holds the locks and records, from which a new run resumes."""

import io
import tarfile
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path

from wheelfarm.errors import SourceError, WheelfarmError
from wheelfarm.evidence import GpuRecord
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.recipe.snapshot import snapshot_of
from wheelfarm.records import BuildRecord, stored_wheel
from wheelfarm.runners.cluster import messages, tasks
from wheelfarm.runners.cluster.dispatch import Order, connect
from wheelfarm.runners.cluster.messages import BuildJob, Candidate, Files, Job, Reply
from wheelfarm.runners.local import by_warmth
from wheelfarm.runners.pipeline import CellRun, Outcome, runs_for
from wheelfarm.sources import folder
from wheelfarm.sources.origin import Origin
from wheelfarm.support.process import append_to_log
from wheelfarm.testing import gpu
from wheelfarm.testing.bundle import write_bundle
from wheelfarm.toolchain.provision import ToolchainLock

MAX_SOURCE_BYTES = 256 << 20


def build_cells(
    cells: Sequence[Cell], farm: Farm, checkout: Path | None, scheduler: str
) -> Generator[Outcome]:
    first, following = by_warmth(runs_for(cells, farm, checkout))
    runs, locks, orders = [*first, *following], {}, {}
    with connect(scheduler, farm) as cluster:
        for number, run in enumerate(runs):
            try:
                with farm.cache.scratch() as work:
                    lock = locks[number] = run.lock(work)
            except (WheelfarmError, OSError) as error:
                yield run.failed("provision", error)
                continue
            if built := run.up_to_date(lock):
                yield built
            else:
                label = run.cell.target.platform
                if farm.settings.backend == "container":
                    label = tasks.container_label(label)
                orders[number] = Order(label, tasks.build, partial(_build_job, run, lock, farm))
        for number, reply, files in cluster.replies(orders):
            yield _accept(runs[number], locks[number], reply, files, farm)


def _build_job(run: CellRun, lock: ToolchainLock, farm: Farm) -> tuple[Job, Files]:
    farm.progress.note(f"Sending {run.cell}")
    files, links = _packed(run.origins[0], farm)
    job = BuildJob(
        target=run.cell.target,
        lock=lock,
        recipe=snapshot_of(run.cell.recipe),
        candidates=[
            Candidate(kind=origin.kind, parts=list(origin.parts), build_key=key)
            for origin, key in zip(run.origins, run.keys(lock), strict=True)
        ],
        shortcuts=run.shortcuts,
        in_container=farm.settings.backend == "container",
        links=links,
    )
    return job, files


def _packed(origin: Origin, farm: Farm) -> tuple[Files, dict[str, str]]:
    """A folder source's files and links. The worker fetches any other source itself."""
    if not origin.folder:
        return {}, {}
    packed = io.BytesIO()
    with farm.cache.scratch() as work, tarfile.open(fileobj=packed, mode="w") as tar:
        tree = work / "source"
        folder.copy(origin.folder, origin.parts[0].digest, tree, farm.own_folders)
        paths = {path.relative_to(tree).as_posix(): path for path in tree.rglob("*")}
        if sum(path.lstat().st_size for path in paths.values()) > MAX_SOURCE_BYTES:
            raise SourceError(
                f"{origin.folder} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB for a cluster.",
                "Name the extension's own folder, or use a git source.",
            )
        links = {name: str(path.readlink()) for name, path in paths.items() if path.is_symlink()}
        tar.add(tree, ".", filter=lambda member: None if member.issym() else member)
    return {messages.SOURCE: packed.getvalue()}, links


def _accept(run: CellRun, lock: ToolchainLock, reply: Reply, files: Files, farm: Farm) -> Outcome:
    try:
        if reply.worker:
            log = files.get(messages.LOG, b"").decode(errors="replace")
            append_to_log(run.log, f"Worker: {reply.worker}\n{log}")
        if failure := reply.failure:
            return run.failed(failure.stage, WheelfarmError(failure.cause, failure.hint))
        assert reply.product
        wheels = [reply.product.wheel, *reply.product.dependencies]
        with run.exclusively(), farm.cache.scratch() as work:
            paths = [work / wheel.filename for wheel in wheels]
            for path in paths:
                path.write_bytes(files.get(path.name, b""))
            if list(map(stored_wheel, paths)) != wheels:
                raise WheelfarmError(f"{reply.worker} sent a damaged wheel.", "Run again.")
            # Another run may have built the cell meanwhile.
            return run.up_to_date(lock) or run.record(reply.product, paths, lock)
    except (WheelfarmError, OSError) as error:
        return run.failed("record", error)


def has_gpu_for(platforms: set[str], farm: Farm, scheduler: str) -> bool:
    with connect(scheduler, farm) as cluster:
        return not cluster.labels().keys().isdisjoint(map(tasks.gpu_label, platforms))


def gpu_tests(
    builds: Sequence[tuple[Cell, BuildRecord]], farm: Farm, scheduler: str
) -> Iterator[tuple[BuildRecord, GpuRecord | WheelfarmError]]:
    def prepare(cell: Cell, build: BuildRecord) -> tuple[Job, Files]:
        with farm.cache.scratch() as work:
            write_bundle([(cell, build)], farm, work, work / messages.BUNDLE)
            job = Job(target=cell.target, lock=gpu.lock_for(cell.target, farm, work))
            return job, {messages.BUNDLE: (work / messages.BUNDLE).read_bytes()}

    orders = {
        number: Order(
            tasks.gpu_label(cell.target.platform), tasks.gpu_test, partial(prepare, cell, build)
        )
        for number, (cell, build) in enumerate(builds)
    }
    with connect(scheduler, farm) as cluster:
        for number, reply, files in cluster.replies(orders):
            if failure := reply.failure:
                yield builds[number][1], WheelfarmError(failure.cause, failure.hint)
                continue
            with farm.cache.scratch() as work:
                (work / messages.RESULTS).write_bytes(files[messages.RESULTS])
                yield from gpu.import_results(work / messages.RESULTS, farm)
