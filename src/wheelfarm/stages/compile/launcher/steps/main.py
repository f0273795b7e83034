"""Run with a compile command: compiles in steps, and otherwise runs the command as it is."""

import gc
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from ..config import STEP_SETTINGS, StepSettings
from ..exhaustion import is_exhaustion
from ..files import read, write
from ..pruning.pruner import Pruner
from ..pruning.source import UnreadableError
from ..unit import Unit, parse
from .cuda import compile_cuda
from .plan import read_plan
from .runner import DeclinedError, Runner, StepError

# The first compares classes between units, and the others change what preprocessed text means.
_NEEDS_THE_SOURCE = re.compile(r"[ ,='](-flto|-finput-charset|-fdirectives-only|-CC?\b)")


@contextmanager
def _removing(paths: Iterable[str]) -> Iterator[None]:
    try:
        yield
    finally:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)


def _compile_cuda(
    command: list[str], settings: StepSettings, pruner: Pruner
) -> tuple[Runner, list[str]]:
    listing = os.fsdecode(Runner({}).run(shlex.join([*command, "--dryrun"])))
    # nvcc's generated names hold a hash of this path, which must not differ between builds.
    path = '--orig_src_path_name "{}/'.format
    plan = read_plan(listing.replace(path(settings["root"]), path(settings["fixed_root"])))
    runner = Runner(plan.variables)
    with _removing(plan.temporary):
        reused = compile_cuda(plan, settings, pruner, runner)
    reuse = [f"kernels reused for {reused} of {len(plan.cicc)} architectures"]
    return runner, reuse if reused else []


def _compile_cxx(command: list[str], unit: Unit, pruner: Pruner) -> Runner:
    runner, pruned = Runner({}), f"{unit.output}.ii"
    with _removing([pruned]):
        replaced = {"-c": "-E", unit.output: pruned}
        runner.preprocess(shlex.join(replaced.get(word, word) for word in command), pruned)
        write(pruned, pruner.for_host(read(pruned)))
        runner.run(shlex.join(pruned if word == unit.source else word for word in command))
    return runner


def _compile(command: list[str], settings: StepSettings) -> list[str]:
    """Return what the log should say about it."""
    if not (unit := parse(command)):
        raise DeclinedError("ccache changed the command")
    if option := _NEEDS_THE_SOURCE.search(" ".join(command)):
        raise DeclinedError(f"it has {option[1]}")
    pruner = Pruner(settings["folders"])
    if os.path.basename(unit.program) == "nvcc":
        runner, notes = _compile_cuda(command, settings, pruner)
    else:
        runner, notes = _compile_cxx(command, unit, pruner), []
    runner.write_dependencies(unit.output, unit.dependency_file)
    sys.stderr.buffer.write(runner.output)
    return ["headers pruned", *notes]


def main() -> None:
    gc.disable()  # nearly all objects live to the end
    command = sys.argv[1:]
    settings: StepSettings = json.loads(os.environ.pop(STEP_SETTINGS))
    try:
        notes, is_done = _compile(command, settings), True
    except UnreadableError:
        notes, is_done = ["not pruned, as the code has something unusual"], False
    except DeclinedError as error:
        if isinstance(error, StepError) and is_exhaustion(error.code, error.output):
            sys.stderr.buffer.write(error.output + b"Killed, or out of memory or disk space.\n")
            sys.exit(1)
        notes, is_done = [f"not pruned, as {error}"], False
    write(settings["notes"], "; ".join(notes))
    if not is_done:
        os.execv(command[0], command)
    sys.stderr.flush()
    os._exit(0)  # freeing each object would take a noticeable time
