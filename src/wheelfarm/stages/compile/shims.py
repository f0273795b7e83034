"""The compilers as a build script sees them: a CUDA_HOME whose tools call the launcher."""

import json
import re
import shlex
import shutil
from pathlib import Path

from wheelfarm.matrix.facts import numeric, undotted
from wheelfarm.matrix.target import Target
from wheelfarm.portable.errors import BuildError
from wheelfarm.recipe.model import Flags
from wheelfarm.stages.compile.launcher.config import STEPS_PROGRAM, LauncherConfig, Shortcuts
from wheelfarm.stages.isolation.sandbox import FIXED_ROOT, Sandbox
from wheelfarm.stages.toolchain.model import Toolchain, Venv
from wheelfarm.support import process
from wheelfarm.support.cache import Cache
from wheelfarm.support.files import link_relatively, sha256_file, sha256_json, write_script

_HERE = Path(__file__).parent
_COMPAT_SOURCE = _HERE / "libstdcxx_compat.cpp"
_COPIED = ("launcher/**/*.py", "headers/**/*.h", "libstdcxx_compat.cpp")
_LAUNCHED = {"nvcc": "nvcc", "cc": "cc", "gcc": "cc", "c++": "c++", "g++": "c++"}
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "ranlib", "strip")
_START = "import sys; sys.path.append(sys.argv.pop(1)); from launcher.{} import main; main()"
# PTX for older GPUs lacks instructions that CUB's faster algorithms need.
_OLDEST_SHARED_PTX = (7, 5)
REPEATABLE_VARIABLES = {"SOURCE_DATE_EPOCH": "315532800", "PYTHONHASHSEED": "0"}  # 1980


def copied_files() -> dict[str, Path]:
    paths = (path for pattern in _COPIED for path in _HERE.glob(pattern))
    return {path.relative_to(_HERE).as_posix(): path for path in paths}


def gencode_flags(target: Target, ptx_once: bool = False) -> list[str]:
    shared = [arch for arch in target.archs if ptx_once and numeric(arch) >= _OLDEST_SHARED_PTX]
    virtual = {arch: undotted(shared[0] if arch in shared else arch) for arch in target.archs}
    ptx = virtual[target.ptx]
    cubins = [f"-gencode=arch=compute_{virtual[a]},code=sm_{undotted(a)}" for a in target.archs]
    return [*cubins, f"-gencode=arch=compute_{ptx},code=compute_{ptx}"]


def make_cuda_home(
    home: Path, target: Target, sandbox: Sandbox, cache: Cache, log: Path | None
) -> None:
    tools, toolchain = home / "bin", sandbox.toolchain
    tools.mkdir(parents=True)
    for name, path in copied_files().items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, home / name)
    link_relatively(home / "include", toolchain.cuda / "include")
    _link_libraries(home / "lib64", toolchain)
    for name in _BINUTILS:
        link_relatively(tools / name, toolchain.gnu_tool(name))
    link_relatively(tools / "ninja", toolchain.packages / "bin/ninja")
    # From build.requires. The sandbox does not show the host's.
    if (cmake := toolchain.packages / "cmake/data/bin/cmake").exists():
        link_relatively(tools / "cmake", cmake)
    _build_compat_library(home, target, toolchain, cache, log)

    def write_starter(name: str, module: str, *arguments: str | Path) -> None:
        start = [toolchain.tools / "bin/python", "-ISB", "-c", _START.format(module), home]
        words = shlex.join(sandbox.inside(str(word)) for word in (*start, *arguments))
        write_script(tools / name, f'exec {words} "$@"')

    for name, tool in _LAUNCHED.items():
        write_starter(name, "main", home / "launcher.json", tool)
    write_starter(STEPS_PROGRAM, "steps.main")


def build_variables(home: Path, target: Target, venv: Venv) -> dict[str, str]:
    """Return the environment of a build that uses `home`."""
    compilers = compiler_variables(home / "bin", venv.environment["PATH"])
    return venv.environment | script_variables(home, target) | compilers


def compiler_variables(tools: Path, search_path: str) -> dict[str, str]:
    return {
        "PATH": f"{tools}:{search_path}",
        "CC": str(tools / "gcc"),
        "CXX": str(tools / "g++"),
        "LDSHARED": f"{tools / 'gcc'} -pthread -shared",
        "LDCXXSHARED": f"{tools / 'g++'} -pthread -shared",
    }


def script_variables(home: Path, target: Target) -> dict[str, str]:
    """Return what torch and build scripts read, on every platform."""
    return {
        "CUDA_HOME": str(home),
        "TORCH_CUDA_ARCH_LIST": f"{';'.join(target.archs)}+PTX",
        # Without it, many scripts make a CPU-only wheel on a machine with no GPU.
        "FORCE_CUDA": "1",
        # Or torch puts the host's ccache in front of the launcher.
        "TORCH_NO_COMPILER_WRAPPER": "1",
        **REPEATABLE_VARIABLES,
    }


def configure_launcher(
    home: Path,
    target: Target,
    sandbox: Sandbox,
    flags: Flags,
    shortcuts: Shortcuts | None = None,
    log: Path | None = None,
    is_users_command: bool = False,
) -> None:
    toolchain, compat = sandbox.toolchain, home / "libstdcxx_compat.a"
    # torch's headers include cuBLAS, cuSPARSE and cuSOLVER, which come with torch's packages.
    includes = [toolchain.cuda / "include/cccl", *toolchain.nvidia_includes]
    includes += [*toolchain.crypt_includes, *toolchain.conda_includes]
    # The user's Python may have no headers, or Debian's, which need the system's.
    python_includes = sorted(toolchain.python_prefix.glob("include/python3*"))
    if is_users_command:  # which does see the system's, so its Python's own come first
        includes, python_includes = includes + python_includes, []
    path_map = f"-ffile-prefix-map={sandbox.scratch}={FIXED_ROOT}"
    config = LauncherConfig(
        root=str(sandbox.scratch),
        tools={
            "nvcc": str(toolchain.cuda_tool("nvcc")),
            "cc": str(toolchain.gnu_tool("gcc")),
            "c++": str(toolchain.gnu_tool("g++")),
        },
        gencode=gencode_flags(target),
        standard=target.release.cxx,
        python_includes=list(map(str, python_includes)) if toolchain.interpreter else [],
        includes=[str(folder) for folder in includes if folder.is_dir()],
        unit_header=str(home / "headers/unit.h"),
        cxx=flags.cxx,
        nvcc=flags.nvcc,
        link=[
            *flags.link,
            f"-Wl,--whole-archive,{compat},--no-whole-archive",
            f"-Wl,--exclude-libs,{compat.name},--gc-sections",
            # CUB calls dlopen, which is in libc itself only from glibc 2.34.
            "-Wl,--push-state,--as-needed,-ldl,-lrt,--pop-state",
        ],
        path_map=[] if sandbox.fixed_path or is_users_command else [path_map],
        is_users_command=is_users_command,
        shortcuts=shortcuts,
    )
    (home / "launcher.json").write_text(sandbox.inside(json.dumps(config)), encoding="utf-8")
    shown = json.dumps({**config, "shortcuts": bool(shortcuts)})
    process.append_to_log(log, f"The launcher adds: {sandbox.inside(shown)}")


def _link_libraries(folder: Path, toolchain: Toolchain) -> None:
    folder.mkdir()
    # NVIDIA's wheels have libcublas.so.13 but not the libcublas.so that -lcublas looks for.
    libraries = {
        re.sub(r"\.so\..*", ".so", name): path
        for name, path in toolchain.torch_libraries.items()
        if not path.is_relative_to(toolchain.torch_folder)
    }
    for pattern in ("lib/stubs/*.so", "lib/*"):
        libraries |= {path.name: path for path in toolchain.cuda.glob(pattern)}
    for name, path in libraries.items():
        toolchain.link(folder / name, path)


def _build_compat_library(
    home: Path, target: Target, toolchain: Toolchain, cache: Cache, log: Path | None
) -> None:
    """Build the library that lets an extension load with an older libstdc++."""
    source, compiled, archive = (f"libstdcxx_compat.{end}" for end in ("cpp", "o", "a"))
    options = ["-c", "-O2", "-fPIC", "-w", "-std=c++20", "-ffunction-sections", "-fdata-sections"]
    # Only an import would tell which string ABI the user's torch has.
    abis = [0, 1] if target.own_torch else [int(target.cxx11_abi)]
    objects = [f"abi{abi}.o" for abi in abis] if target.own_torch else [compiled]

    def create(path: Path) -> None:
        gxx, ld, ar = map(toolchain.gnu_tool, ("g++", "ld", "ar"))
        commands: list[process.Command] = [
            [gxx, *options, f"-D_GLIBCXX_USE_CXX11_ABI={abi}", source, "-o", name]
            for abi, name in zip(abis, objects, strict=True)
        ]
        if target.own_torch:
            commands.append([ld, "-r", "--allow-multiple-definition", *objects, "-o", compiled])
        commands.append([ar, "rcD", path, compiled])
        for command in commands:
            env = {"PATH": process.SYSTEM_PATH, "TMPDIR": str(home)}
            result = process.run(command, env=env, cwd=home, log=log)
            hint = "Run `wheelfarm gc --all` to download it again."
            result.check(BuildError, "The C++ compiler does not work", hint, lines=8)

    inputs = [toolchain.compilers.resolve().name, options, abis, sha256_file(_COMPAT_SOURCE)]
    entry = cache.toolchains / f"compat-{sha256_json(inputs)[:12]}.a"
    shutil.copyfile(cache.entry(entry, create), home / archive)
