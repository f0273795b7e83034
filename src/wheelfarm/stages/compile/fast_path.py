"""What the launcher needs to know to take shortcuts in one build."""

from pathlib import Path

from wheelfarm.matrix.target import Target
from wheelfarm.recipe.cells import Cell
from wheelfarm.stages.compile.launcher.config import PinnedFolders, Shortcuts
from wheelfarm.stages.compile.shims import gencode_flags
from wheelfarm.stages.compile.slim_headers import usable_headers
from wheelfarm.stages.isolation.sandbox import FIXED_ROOT, Sandbox
from wheelfarm.stages.revision import BUILD_REVISION
from wheelfarm.stages.sources.fetch import SourceTree
from wheelfarm.stages.toolchain.provision import ToolchainLock
from wheelfarm.support.cache import Cache
from wheelfarm.support.files import sha256_json

_SYSTEM_INCLUDES = (
    "*/sysroot/usr/include",
    "lib/gcc/*/*/include",
    "lib/gcc/*/*/include/c++",
    "lib/gcc/*/*/include/c++/x86_64-*",
    "targets/*/include",
)


def takes_shortcuts(cell: Cell, allowed: bool) -> bool:
    return allowed and cell.recipe.spec.build.shortcuts and not cell.target.is_windows


def may_share_ptx(cell: Cell, source: SourceTree) -> bool:
    """Return whether to use `build.ptx_once`. It holds for the recipe's source, not a checkout."""
    return cell.recipe.spec.build.ptx_once and source.origin.kind != "local"


def object_store(cell: Cell, source: SourceTree, sandbox: Sandbox, cache: Cache) -> Path:
    """Return the object cache. Builds write to it, so each recipe, source and sandbox has one."""
    name = f"{cell.recipe.name}+{source.origin.kind}+{sandbox.cache_label}"
    return cache.entry(cache.objects / name, Path.mkdir)


def shortcut_config(
    target: Target,
    lock: ToolchainLock,
    cache: Cache,
    sandbox: Sandbox,
    home: Path,
    store: Path,
    ptx_once: bool = False,
) -> Shortcuts:
    toolchain = sandbox.toolchain
    own = [target.own_torch.digest] if target.own_torch else []
    key = sha256_json([lock.digest, BUILD_REVISION, *own])
    compilers = [lock.compilers_digest, BUILD_REVISION, sandbox.cache_label]
    torch = [pin for pin in sorted(lock.packages.pins) if pin.startswith(("torch=", "nvidia-"))]
    system = [path for each in _SYSTEM_INCLUDES for path in toolchain.compilers.glob(each)]
    torch_folders = [toolchain.torch_folder, *(site / "nvidia" for site in toolchain.sites)]
    python_folders = [toolchain.python_prefix]
    if interpreter := toolchain.interpreter:
        torch_folders += [toolchain.cuda_headers, *toolchain.conda_includes]
        python_folders.append(interpreter.include)
    return Shortcuts(
        ccache=str(toolchain.tools / "bin/ccache"),
        fixed_root=FIXED_ROOT,
        programs=str(home / "bin"),
        store=str(store),
        compilers=PinnedFolders(
            folders=[str(toolchain.compilers), str(home)], identity=sha256_json(compilers)
        ),
        torch=PinnedFolders(
            folders=list(map(str, torch_folders)), identity=sha256_json(torch + own)
        ),
        python=PinnedFolders(folders=list(map(str, python_folders)), identity=lock.python.digest),
        system_includes=[str(path) for path in system],
        slim_headers=usable_headers(target, toolchain, cache, key, home),
        shared_gencode=gencode_flags(target, ptx_once) if ptx_once else [],
    )
