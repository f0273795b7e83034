"""What a worker does with a job. It keeps only its caches: every result is sent back."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Queue, get_client, get_worker

from wheelfarm.build.key import keys_for
from wheelfarm.errors import WheelfarmError, explained
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.runners.cluster import messages
from wheelfarm.runners.cluster.messages import BuildJob, Failure, Files, Job, Reply
from wheelfarm.runners.stages import Stages
from wheelfarm.sources.fetch import Fetcher
from wheelfarm.sources.origin import Origin
from wheelfarm.support import archives
from wheelfarm.support.stopping import Stop, Stopped
from wheelfarm.testing.gpu import run_bundle

Task = Callable[[str, Files, Farm, Path], tuple[Reply, Files]]

_POLL_SECONDS = 0.5
_farms: list[Farm] = []
_leaving = threading.Event()


def gpu_label(platform: str) -> str:
    return f"{platform}-gpu"


def container_label(platform: str) -> str:
    return f"{platform}-container"


@contextmanager
def working_for(farm: Farm) -> Iterator[None]:
    """Dask calls tasks by name, so they find the worker's farm here."""
    _farms.append(farm)
    try:
        yield
    finally:
        _leaving.set()


def perform(task: Task, job: str, files: Files, queue: str, number: int) -> None:
    """The reply goes through the scheduler's queue, so nobody has to reach the worker's port."""
    worker, farm, stop, done = get_worker(), _farms[0], Stop(), threading.Event()
    state = worker.state.tasks[worker.get_current_task()]

    def stop_when_unwanted() -> None:
        # Dask marks a cancelled task, but lets it and its compilers run on.
        while not done.wait(_POLL_SECONDS):
            if state.state == "cancelled" or _leaving.is_set():
                stop.request()

    threading.Thread(target=stop_when_unwanted, daemon=True).start()
    try:
        with suppress(Stopped), stop.governing():
            try:
                with farm.cache.scratch() as work:
                    reply, sent = task(job, files, farm, work)
            except (WheelfarmError, OSError) as error:
                reply, sent = _failure("worker", error), {}
            signed = reply.model_copy(update={"worker": worker.name})
            Queue(queue, get_client()).put([number, signed.model_dump_json(), sent])
    finally:
        done.set()


def build(text: str, files: Files, farm: Farm, work: Path) -> tuple[Reply, Files]:
    job, folder = BuildJob.model_validate_json(text), None
    cell = Cell(job.recipe.restore(work / "recipe"), job.target)
    if messages.SOURCE in files:
        (work / messages.SOURCE).write_bytes(files[messages.SOURCE])
        archives.unpack(work / messages.SOURCE, folder := work / "sent")
        for name, target in job.links.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)
    origins = [
        Origin(each.kind, tuple(each.parts), folder if each.parts[0].kind == "folder" else None)
        for each in job.candidates
    ]
    if keys_for(cell, origins[0], job.lock, job.shortcuts).build != job.candidates[0].build_key:
        raise WheelfarmError(
            "The worker's wheelfarm would build other bytes than the coordinator's.",
            "Install the same version on both.",
        )
    farm = farm.with_settings(shortcuts=job.shortcuts)
    if job.in_container:
        farm = farm.with_settings(backend="container")
    stages = Stages(cell, origins, farm, Fetcher(farm), work / messages.LOG)
    farm.progress.note(f"Building {cell}")
    stages.log.touch()
    try:
        product, paths = stages.run(job.lock, work)
        reply = Reply(product=product)
    except (WheelfarmError, OSError) as error:
        reply, paths = _failure(stages.current, error), []
    return reply, {path.name: path.read_bytes() for path in (*paths, stages.log)}


def gpu_test(text: str, files: Files, farm: Farm, work: Path) -> tuple[Reply, Files]:
    job = Job.model_validate_json(text)
    (work / messages.BUNDLE).write_bytes(files[messages.BUNDLE])
    results = run_bundle(work / messages.BUNDLE, job.target, job.lock, farm, work)
    return Reply(), {messages.RESULTS: results.read_bytes()}


def _failure(stage: str, raised: WheelfarmError | OSError) -> Reply:
    error = explained(raised)
    return Reply(failure=Failure(stage=stage, cause=error.cause, hint=error.hint))
