"""The compilers as a build script sees them: a CUDA_HOME whose tools call the launcher."""

import json
import re
import shlex
import sys
from pathlib import Path

from wheelfarm.build import launcher
from wheelfarm.errors import BuildError
from wheelfarm.matrix.facts import undotted
from wheelfarm.matrix.target import Target
from wheelfarm.recipe.model import Flags
from wheelfarm.support import process
from wheelfarm.toolchain.model import Toolchain, Venv

LAUNCHER = Path(launcher.__file__)
COMPAT_SOURCE = Path(__file__).with_name("libstdcxx_compat.cpp")

_LAUNCHED = {"nvcc": "nvcc", "cc": "cc", "gcc": "cc", "c++": "c++", "g++": "c++"}
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "ranlib", "strip")


def gencode_flags(target: Target) -> list[str]:
    numbers = [undotted(arch) for arch in target.archs]
    ptx = undotted(target.ptx)
    return [
        *(f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers),
        f"-gencode=arch=compute_{ptx},code=compute_{ptx}",
    ]


def make_cuda_home(
    home: Path, target: Target, toolchain: Toolchain, flags: Flags, venv: Venv, log: Path | None
) -> dict[str, str]:
    """Fill `home`, and return the environment of a build that uses it."""
    tools = home / "bin"
    tools.mkdir(parents=True)
    (home / "include").symlink_to(toolchain.cuda / "include")
    _link_libraries(home / "lib64", toolchain)
    for name in _BINUTILS:
        (tools / name).symlink_to(toolchain.gnu_tool(name))
    (tools / "ninja").symlink_to(toolchain.packages / "bin/ninja")

    # torch's headers include cuBLAS, cuSPARSE and cuSOLVER, which come with torch's packages.
    includes = [
        toolchain.cuda / "include/cccl",
        *sorted(toolchain.packages.glob("nvidia/*/include")),
    ]
    compat = _build_compat_library(home, target, toolchain, venv, log)
    settings = launcher.Settings(
        tools={
            "nvcc": str(toolchain.cuda_tool("nvcc")),
            "cc": str(toolchain.gnu_tool("gcc")),
            "c++": str(toolchain.gnu_tool("g++")),
        },
        gencode=gencode_flags(target),
        standard=target.release.cxx,
        includes=[str(folder) for folder in includes if folder.is_dir()],
        cxx=flags.cxx,
        nvcc=flags.nvcc,
        link=[
            *flags.link,
            f"-Wl,--whole-archive,{compat},--no-whole-archive",
            f"-Wl,--exclude-libs,{compat.name},--gc-sections",
            # CUB calls dlopen, which is in libc itself only from glibc 2.34.
            "-Wl,--push-state,--as-needed,-ldl,-lrt,--pop-state",
        ],
    )
    settings_file = home / "launcher.json"
    settings_file.write_text(json.dumps(settings), encoding="utf-8")
    process.append_to_log(log, f"The launcher adds: {json.dumps(settings)}")
    for name, tool in _LAUNCHED.items():
        words = [sys.executable, "-I", "-S", str(LAUNCHER), str(settings_file), tool]
        (tools / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', encoding="utf-8")
        (tools / name).chmod(0o755)

    return venv.environment | {
        "PATH": f"{tools}:{venv.environment['PATH']}",
        "CUDA_HOME": str(home),
        "CC": str(tools / "gcc"),
        "CXX": str(tools / "g++"),
        "LDSHARED": f"{tools / 'gcc'} -pthread -shared",
        "LDCXXSHARED": f"{tools / 'g++'} -pthread -shared",
        "TORCH_CUDA_ARCH_LIST": f"{';'.join(target.archs)}+PTX",
        # Without it, many scripts make a CPU-only wheel on a machine with no GPU.
        "FORCE_CUDA": "1",
        # Or torch puts the host's ccache in front of the launcher.
        "TORCH_NO_COMPILER_WRAPPER": "1",
    }


def _link_libraries(folder: Path, toolchain: Toolchain) -> None:
    folder.mkdir()
    # NVIDIA's wheels have libcublas.so.13 but not the libcublas.so that -lcublas looks for.
    libraries = {
        re.sub(r"\.so\..*", ".so", name): path
        for name, path in toolchain.torch_libraries.items()
        if path.is_relative_to(toolchain.packages / "nvidia")
    }
    for pattern in ("lib/stubs/*.so", "lib/*"):
        libraries |= {path.name: path for path in toolchain.cuda.glob(pattern)}
    for name, path in libraries.items():
        (folder / name).symlink_to(path)


def _build_compat_library(
    home: Path, target: Target, toolchain: Toolchain, venv: Venv, log: Path | None
) -> Path:
    source, compiled, archive = (home / f"libstdcxx_compat.{end}" for end in ("cpp", "o", "a"))
    source.write_bytes(COMPAT_SOURCE.read_bytes())
    options = ["-c", "-O2", "-fPIC", "-w", "-std=c++20", "-ffunction-sections", "-fdata-sections"]
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(target.cxx11_abi)}"
    commands: list[process.Command] = [
        [toolchain.gnu_tool("g++"), *options, abi, source.name, "-o", compiled],
        [toolchain.gnu_tool("ar"), "rcD", archive, compiled],
    ]
    for command in commands:
        if (result := process.run(command, env=venv.environment, cwd=home, log=log)).code:
            raise BuildError(
                f"The C++ compiler does not work:\n{result.tail()}",
                "Run `wheelfarm gc --all` to download it again.",
            )
    return archive
