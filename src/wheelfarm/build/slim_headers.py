"""Finding out what each stand-in for torch/extension.h loses with this torch and Python."""

import json
import re
from pathlib import Path

from wheelfarm.build.launcher.settings import SlimHeader
from wheelfarm.build.launcher.slimming import WITH_PYTHON
from wheelfarm.matrix.target import Target
from wheelfarm.support import process
from wheelfarm.support.cache import Cache
from wheelfarm.toolchain.model import Toolchain

_LIGHTEST_FIRST = ("tensors", "front-end", "signatures", "bindings")
# Without one of these, a binding would still compile, and then fail when it is called.
_CONVERSION = re.compile(
    rb"\b(?:struct|class)\s+(?:\w+\s+)?(?:type_caster|polymorphic_type_hook)\s*<"
    rb"|PYBIND11_(?:MAKE_OPAQUE|DECLARE_HOLDER_TYPE)"
)


def usable_headers(
    target: Target, toolchain: Toolchain, cache: Cache, key: str, home: Path
) -> list[SlimHeader]:
    """`home` holds a copy of headers/. `key` names those and the toolchain."""

    def create(path: Path) -> None:
        path.write_text(json.dumps(_survey(target, toolchain, home)), encoding="utf-8")

    entry = cache.entry(cache.probes / f"headers-{key[:16]}.json", create)
    found = json.loads(entry.read_text(encoding="utf-8"))
    return [
        SlimHeader(
            name=name,
            folder=str(home / "headers" / name),
            lost_macros=macros,
            lost_operators=operators,
        )
        for name, (macros, operators) in found.items()
    ]


def _survey(target: Target, toolchain: Toolchain, home: Path) -> dict[str, list[list[str]]]:
    torch = toolchain.packages / "torch/include"
    folders = [torch, torch / "torch/csrc/api/include", *toolchain.python_includes]
    source, macros, files = (home / f"survey.{end}" for end in ("cpp", "macros", "d"))
    source.write_text("#include <torch/extension.h>\n", encoding="utf-8")

    def preprocess(*first: Path) -> tuple[set[str], set[Path]] | None:
        command: list[str | Path] = [
            *(toolchain.gnu_tool("g++"), f"-std=c++{target.release.cxx}", "-E", "-dM"),
            *(source, "-o", macros, "-MMD", "-MF", files),
            *(f"-I{each}" for each in (*first, *folders)),
        ]
        if process.run(command, env={"PATH": process.SYSTEM_PATH}).code:
            return None
        read = (Path(word) for word in files.read_text("latin-1").split()[1:] if word != "\\")
        return set(macros.read_text("latin-1").splitlines()), set(read)

    found = {}
    whole = preprocess()
    for name in _LIGHTEST_FIRST:
        if not whole or not (slim := preprocess(home / "headers" / name)):
            continue
        dropped = whole[1] - slim[1]
        if name in WITH_PYTHON and any(_CONVERSION.search(path.read_bytes()) for path in dropped):
            continue
        found[name] = [
            sorted(re.split(r"[ (]", line)[1] for line in whole[0] - slim[0]),
            sorted(path.stem for path in dropped if path.parent == torch / "ATen/ops"),
        ]
    return found
