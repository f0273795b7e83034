"""The import test: install the wheel, and import it before torch, as a user might."""

from collections.abc import Sequence
from pathlib import Path

from wheelfarm.portable.errors import BuildError
from wheelfarm.stages.isolation import host
from wheelfarm.stages.isolation.sandbox import Access, Sandbox
from wheelfarm.stages.toolchain.packages import Packages

_TIMEOUT_SECONDS = 600
_PROBE = """
import gc, importlib, os, sys
gc.disable()  # a third of the time that importing torch takes
site, *names = sys.argv[1:]
for name in names:
    path = getattr(importlib.import_module(name), "__file__", None) or "nowhere"
    if not os.path.normcase(os.path.abspath(path)).startswith(os.path.normcase(site + os.sep)):
        sys.exit("%s came from %s, not from the wheel" % (name, path))
"""
# Without their packages' Python code, whose requirements may not be installed yet.
_LOAD_BINARIES = """
import glob, importlib.util, json, os, sys, torch
site = sys.argv[1]
(manifest,) = glob.glob(os.path.join(glob.escape(site), "_wheelfarm_*", "manifest.json"))
with open(manifest) as stream:
    modules = json.load(stream)["modules"]
for name, path in modules.items():
    # Each in a process of its own, since a CPU and a GPU module may register the same names.
    if hasattr(os, "fork") and os.fork():
        if os.wait()[1]:
            sys.exit("%s does not load" % name)
        continue
    spec = importlib.util.spec_from_file_location(name, os.path.join(site, path))
    try:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    except ImportError as error:
        # A machine with no GPU has no driver.
        if not any(text in str(error) for text in ("No module named", "libcuda.so.1: cannot")):
            raise
    if hasattr(os, "fork"):
        os._exit(0)
"""


def import_test(
    wheels: Sequence[Path], modules: Sequence[str], sandbox: Sandbox, uv: Packages
) -> None:
    """With no `modules`, load each compiled module by itself."""
    toolchain = sandbox.toolchain
    venv = toolchain.make_venv(sandbox.scratch / "import-venv", sandbox.inside)
    install = ["pip", "install", "--no-deps", "--no-index", "--no-cache"]
    destination: list[str | Path] = ["--python", toolchain.python, "--target", venv.site]
    uv.uv("Installing the wheel to test it", *install, *wheels, *destination)
    access = Access(venv.environment, venv.folder, [venv.folder], host_files=host.driver_files())
    probe = _PROBE if modules else _LOAD_BINARIES
    command: list[str | Path] = [venv.python, "-c", probe, venv.site, *modules]
    result = sandbox.run(command, access, uv.log, timeout=_TIMEOUT_SECONDS)
    hint = "Check tests.imports and dependencies in the recipe." if modules else "See the log."
    result.check(BuildError, "The wheel failed to import", hint, lines=4)
