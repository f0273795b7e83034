"""The wheel of the start-up hook, which wheels with plugins or a shared name depend on."""

from pathlib import Path

from wheelfarm.recipe.model import RecipeFile
from wheelfarm.wheels.archive import pure_wheel

HOOK_PROJECT = "wheelfarm-hook"
# Raise it with any change under shipped/wheelfarm_hook. A newer hook must read older manifests.
HOOK_VERSION = "1"

_PACKAGE = Path(__file__).with_name("shipped") / "wheelfarm_hook"


def needs_hook(spec: RecipeFile) -> bool:
    is_other_variant = spec.variant is not None and not spec.variant.default
    return is_other_variant or any(module.replaces for module in spec.modules)


def hook_requirements(spec: RecipeFile) -> list[str]:
    return [f"{HOOK_PROJECT}>={HOOK_VERSION}"] if needs_hook(spec) else []


def write_hook_wheel(folder: Path) -> Path:
    files = {f"{_PACKAGE.name}/{path.name}": path.read_bytes() for path in _PACKAGE.glob("*.py")}
    files["wheelfarm_hook.pth"] = b"import wheelfarm_hook; wheelfarm_hook._start()\n"
    fields = {
        "Summary": "Makes unmodified code use wheelfarm's prebuilt kernels",
        "Requires-Python": ">=3.7",
    }
    filename, content = pure_wheel(HOOK_PROJECT, HOOK_VERSION, fields, files)
    (folder / filename).write_bytes(content)
    return folder / filename
