"""A build script for a project that has none, because it compiles itself on first use."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from wheelfarm.errors import SourceError
from wheelfarm.recipe.model import Module
from wheelfarm.sources.edits import inside
from wheelfarm.support.files import remove
from wheelfarm.wheels.shipped.wheelfarm_hook.fingerprint import fingerprint

BUILD_SCRIPT = Path(__file__).with_name("generated_setup.py.txt")


def _sources(module: Module, project: Path) -> list[str]:
    for name in module.sources:
        if not inside(project, name).is_file():
            raise SourceError(
                f"The source has no {name}, which the module {module.name} lists.",
                "Correct `sources` in the recipe.",
            )
    return [str(project / name) for name in module.sources]


def plugins(modules: Sequence[Module], project: Path) -> list[dict[str, str]]:
    """For the start-up hook: which just-in-time compile each module makes needless."""
    return [
        {
            "name": module.replaces,
            "module": module.name,
            "fingerprint": fingerprint(
                _sources(module, project),
                {
                    "extra_cflags": module.cxx,
                    "extra_cuda_cflags": module.nvcc,
                    "extra_include_paths": [str(project / name) for name in module.include_dirs],
                },
            ),
        }
        for module in modules
        if module.replaces
    ]


def write_build_script(project_name: str, modules: Sequence[Module], project: Path) -> None:
    for module in modules:
        _sources(module, project)
    for name in ("setup.py", "setup.cfg", "pyproject.toml", "wheelfarm-modules.json"):
        remove(project / name)
    shutil.copyfile(BUILD_SCRIPT, project / "setup.py")
    described = {"name": project_name, "modules": [module.model_dump() for module in modules]}
    (project / "wheelfarm-modules.json").write_text(json.dumps(described), encoding="utf-8")
