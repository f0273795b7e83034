"""The way of one cell, from its source to a tested wheel."""

from dataclasses import dataclass
from pathlib import Path

from wheelfarm.build.compile import compile_wheel
from wheelfarm.build.fast_path import takes_shortcuts
from wheelfarm.build.key import keys_for
from wheelfarm.farm import Farm
from wheelfarm.recipe.cells import Cell
from wheelfarm.sources.fetch import Fetcher, SourceTree
from wheelfarm.sources.origin import Origin
from wheelfarm.testing.imports import import_test
from wheelfarm.toolchain.provision import Provisioner, ToolchainLock
from wheelfarm.toolchain.sandbox import find_sandbox
from wheelfarm.wheels import dependencies
from wheelfarm.wheels.audit import audit
from wheelfarm.wheels.hook import needs_hook, write_hook_wheel
from wheelfarm.wheels.repair import Repaired, repair


@dataclass(frozen=True)
class Made:
    """Its files are in the scratch folder."""

    wheel: Repaired
    dependencies: list[Path]
    source: SourceTree
    build_key: str
    fixed_path: bool


@dataclass
class Stages:
    cell: Cell
    origins: list[Origin]
    farm: Farm
    fetcher: Fetcher
    log: Path
    current: str = "provision"

    def run(self, lock: ToolchainLock, work: Path) -> Made:
        cell, spec, farm, log = self.cell, self.cell.recipe.spec, self.farm, self.log

        self.current = "fetch"
        source = self.fetcher.fetch(cell, self.origins, work / "source", log)
        keys = keys_for(cell, source.origin, lock, takes_shortcuts(cell, farm))

        self.current = "provision"
        provisioner = Provisioner(farm, cell.target, work, log)
        toolchain, uv = provisioner.provision(lock), provisioner.packages
        sandbox = find_sandbox(farm, toolchain, work)
        needed = dependencies.collect(spec.dependencies, lock.packages.pins, uv, toolchain.python)
        hook = [write_hook_wheel(work)] if needs_hook(spec) else []

        self.current = "compile"
        raw = compile_wheel(cell, source, lock, sandbox, keys.compile, farm, log)

        self.current = "repair"
        wheel = repair(raw, cell, source, toolchain, lock.versions, keys.build, work, log)

        self.current = "audit"
        audit(wheel.path, cell.target, toolchain, work, log)

        self.current = "import test"
        import_test([wheel.path, *hook], spec.tests.imports, sandbox, uv)

        return Made(wheel, [*needed, *hook], source, keys.build, bool(sandbox.bubblewrap))
