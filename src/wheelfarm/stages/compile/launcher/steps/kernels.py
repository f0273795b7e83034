"""Making each architecture's PTX and machine code, or taking them from the store."""

import json
import os
import shlex
import tempfile
from contextlib import suppress
from typing import NamedTuple

from ..config import StepSettings
from ..files import read, write
from ..includes import is_under
from ..pruning.pruner import Pruner
from ..pruning.source import UnreadableError, without_layout
from ..store import Store, digest
from .device_code import DeviceCode, device_code, has_hidden_attributes, with_names_in_order
from .operators import write_shorter_lists
from .plan import Plan, Step
from .runner import Runner


class Pass(NamedTuple):
    """One architecture's run of cicc, with its input written."""

    step: Step
    text: str  # without its layout
    files: set[str]  # those that it came from, apart from the toolkit's and Python's
    needed_files: set[str]  # those that some of its text came from


class Kernels:
    def __init__(self, plan: Plan, settings: StepSettings, pruner: Pruner, runner: Runner) -> None:
        self._plan, self._settings, self._pruner, self._runner = plan, settings, pruner, runner
        self._store = Store(settings["store"])
        self._unit_name_file = plan.cudafe.value("--module_id_file_name")
        self._device_code_by_text: dict[str, DeviceCode | None] = {}
        self.reused = 0

    def prepare_first(self) -> Pass:
        step = self._plan.cicc[0]
        line = self._plan.preprocessors[step.input].line
        return self._pruned(step, self._runner.preprocess(line, step.input))

    def _prepare_next(self, step: Step, first: Pass) -> Pass:
        line = self._plan.preprocessors[step.input].line
        with tempfile.TemporaryDirectory() as folder:
            torch_files = (path for path in first.files if self._is_in(path, "torch"))
            write_shorter_lists(folder, torch_files, first.needed_files)
            line = line.replace(" -E ", f" -E -I{shlex.quote(folder)} ", 1)
            return self._pruned(step, self._runner.preprocess(line, step.input, [folder]))

    def _pruned(self, step: Step, files: list[str]) -> Pass:
        text, needed = self._pruner.for_gpu(read(step.input))
        write(step.input, text)
        own = {path for path in files if not self._is_in(path, "toolkit", "python")}
        return Pass(step, without_layout(text), own, needed)

    def make_all(self, first: Pass) -> None:
        self._make_ptx_of_all(first)
        for step in self._plan.ptxas:
            self._assemble(step)

    def _make_ptx_of_all(self, first: Pass) -> None:
        """Another Python can skip even the preprocessor, if it leaves the first pass as it was.

        Python's headers could then reach another pass only through a branch for that architecture.
        torch's branches do not use them, and a project that has such branches does not skip.
        """
        inputs = digest(first.text, {path: read(path) for path in first.files})
        by_products = [first.step.value("--stub_file_name"), self._unit_name_file]
        for step in self._plan.cicc:
            is_first = step is first.step
            words = self._plan.preprocessors[step.input].words
            flags = [word for word in words if not self._is_in(word.removeprefix("-I"), "python")]
            key = self._key("any Python", step, self._settings["project"], flags, inputs)
            if self._restore(step, key):
                continue
            each = first if is_first else self._prepare_next(step, first)
            ptx_key = self._make_ptx(each)
            is_foreseeable = (
                each.files <= first.files and not self._settings["asks_for_architecture"]
            )
            if ptx_key and (is_first or is_foreseeable):
                files = [read(path) for path in by_products] if is_first else []
                self._store.put(key, json.dumps([ptx_key, *files]).encode())

    def _restore(self, step: Step, key: str) -> bool:
        if not (entry := self._store.get(key)):
            return False
        ptx_key, *by_products = json.loads(entry)
        if by_products:
            stubs, unit_name = by_products
            if os.path.exists(self._unit_name_file) and read(self._unit_name_file) != unit_name:
                return False
            write(step.value("--stub_file_name"), stubs)
            write(self._unit_name_file, unit_name)
        return self._fetch_ptx(step, ptx_key)

    def _make_ptx(self, each: Pass) -> str | None:
        """Return the key under which the PTX is stored, if it is."""
        step, may_reuse = each.step, not has_hidden_attributes(each.text)
        # Running the front end alone is wasted on a file that was never compiled.
        seen = self._key("seen", step, self._settings["project"])
        if may_reuse and self._store.get(seen) and (code := self._run_front_end(each)):
            key = self._ptx_key(step, code)
            if self._fetch_ptx(step, key):
                return key
        self._runner.run(step.line)
        ptx = with_names_in_order(read(step.output))
        write(step.output, ptx)
        if not (may_reuse and (code := _device_code_of(step)) and code.accounts_for(ptx)):
            return None
        key = self._ptx_key(step, code)
        self._store.put(key, ptx.encode("latin-1"))
        self._store.put(seen, b"yes")
        return key

    def _run_front_end(self, each: Pass) -> DeviceCode | None:
        """-lto stops cicc before it optimizes. Several architectures may get the very same text."""
        if each.text not in self._device_code_by_text:
            self._runner.run(f"{each.step.line} -lto", is_quiet=True)
            self._device_code_by_text[each.text] = _device_code_of(each.step)
        return self._device_code_by_text[each.text]

    def _fetch_ptx(self, step: Step, key: str) -> bool:
        if (ptx := self._store.get(key)) is not None:
            write(step.output, ptx.decode("latin-1"))
            self.reused += 1
        return ptx is not None

    def _assemble(self, step: Step) -> None:
        key = self._key("machine code", step, read(step.input))
        messages, is_stored, cubin = (self._store.get(key) or b"").partition(b"\0")
        if is_stored:
            self._runner.output += messages
            write(step.output, cubin.decode("latin-1"))
        else:
            messages = self._runner.run(step.line)
            self._store.put(key, messages + b"\0" + read(step.output).encode("latin-1"))

    def _ptx_key(self, step: Step, code: DeviceCode) -> str:
        unit_name = read(self._unit_name_file)
        return self._key("PTX", step, self._settings["project"], unit_name, code.fingerprint)

    def _key(self, kind: str, step: Step, *inputs: object) -> str:
        return digest(kind, self._settings["compilers"], step.options, *inputs)

    def _is_in(self, path: str, *parts: str) -> bool:
        folders = [folder for part in parts for folder in self._settings["folders"][part]]
        return is_under(os.path.abspath(path), folders)


def _device_code_of(step: Step) -> DeviceCode | None:
    with suppress(UnreadableError):
        return device_code(read(step.value("--gen_device_file_name")))
    return None
