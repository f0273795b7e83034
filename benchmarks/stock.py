"""The baseline: `pip wheel --no-build-isolation` with the farm's toolchain but not its launcher."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from wheelfarm.recipe.cells import Cell
from wheelfarm.stages.compile.shims import gencode_flags
from wheelfarm.stages.sources.origin import origins
from wheelfarm.stages.toolchain.provision import Provisioner
from wheelfarm.workflows.farm import Farm


class Cost(NamedTuple):
    seconds: float  # user and system time of all processes
    megabytes: float  # the peak of the largest process


def wait_for(child: "subprocess.Popen[bytes]", log: Path) -> Cost:
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"A build failed. See {log}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def cost_of(command: list[str | Path], env: dict[str, str], log: Path) -> Cost:
    with log.open("a") as stream:
        return wait_for(subprocess.Popen(command, env=env, stdout=stream, stderr=stream), log)


@contextmanager
def sccache_server(program: str, env: dict[str, str], log: Path) -> Iterator[list[Cost]]:
    """sccache compiles in its server. The list gets that process's cost when it has stopped."""
    costs: list[Cost] = []
    foreground = {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
    server = subprocess.Popen([program], env=env | foreground)
    while not os.path.exists(env["SCCACHE_SERVER_UDS"]) and server.poll() is None:
        time.sleep(0.1)
    try:
        yield costs
    finally:
        cost_of([program, "--stop-server"], env, log)
        costs.append(wait_for(server, log))


def stock_build(
    cell: Cell, farm: Farm, folder: Path, wrapper: str, wheels: Path, ptx_once: Sequence[str] = ()
) -> Cost:
    """Build with "ccache", "sccache" or "". One `folder` gives the caches their best chance.

    The files named in `ptx_once` get the architecture flags that the farm gives them.
    """
    work, spec, log = folder / "work", cell.recipe.spec, folder / "log"
    shutil.rmtree(work, ignore_errors=True)
    (work / "cuda/bin").mkdir(parents=True)
    provisioner = Provisioner(farm.toolchains, cell.target, work, None)
    toolchain = provisioner.provision(provisioner.lock(["pip", *spec.dependencies]))
    sources = origins(cell.recipe, "fallback", None, farm.own_folders)
    source = farm.fetcher().fetch(cell, sources, work / "source", log)
    venv = toolchain.make_venv(work / "venv")

    (work / "cuda/include").symlink_to(toolchain.cuda / "include")
    (work / "cuda/lib64").symlink_to(toolchain.cuda / "lib")
    (work / "cuda/bin/ninja").symlink_to(toolchain.packages / "bin/ninja")
    program = wrapper and shutil.which(wrapper, path=f"{toolchain.tools}/bin:{os.environ['PATH']}")
    if program is None:
        raise SystemExit(f"Put {wrapper} on PATH.")
    # Scripts name the standard of their time, which a newer torch refuses.
    standard = f"-std=c++{cell.target.release.cxx}"
    scripts = {
        "gcc": f'{toolchain.gnu_tool("gcc")} "$@"',
        "g++": f'{program} {toolchain.gnu_tool("g++")} "$@" {standard}',
        "nvcc": f'{program} {toolchain.cuda_tool("nvcc")} "$@" {standard}',
    }
    archs = f"{';'.join(cell.target.archs)}+PTX"
    if ptx_once:
        # torch names the first architecture, and the script adds the others.
        archs = cell.target.archs[0]
        once, each = (" ".join(gencode_flags(cell.target, shared)[1:]) for shared in (True, False))
        files = "|".join(f'*"/{name} "*' for name in ptx_once)
        scripts["nvcc"] += f' $(case "$* " in {files}) echo {once};; *" -c "*) echo {each};; esac)'
    for name, command in scripts.items():
        (work / "cuda/bin" / name).write_text(f"#!/bin/sh\nexec {command}\n")
        (work / "cuda/bin" / name).chmod(0o755)
    env = venv.environment | {
        "PATH": f"{work / 'cuda/bin'}:{venv.environment['PATH']}",
        "CUDA_HOME": str(work / "cuda"),
        "CC": str(toolchain.gnu_tool("gcc")),
        "CXX": str(work / "cuda/bin/g++"),
        "CPLUS_INCLUDE_PATH": ":".join(map(str, toolchain.nvidia_includes)),
        "TORCH_CUDA_ARCH_LIST": archs,
        "FORCE_CUDA": "1",
        "MAX_JOBS": "1",
        "TORCH_NO_COMPILER_WRAPPER": "1",
        "CCACHE_DIR": str(folder / "cache"),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        "SCCACHE_DIR": str(folder / "cache"),
        "SCCACHE_SERVER_UDS": str(work / "socket"),
        "SCCACHE_IDLE_TIMEOUT": "0",
        # sccache caches nothing with torch's way of asking for a list of headers.
        "TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES": str(int(wrapper == "sccache")),
    }
    pip = [venv.python, "-m", "pip", "wheel", "-v", "--no-build-isolation", "--no-deps"]
    pip += ["--wheel-dir", wheels, source.project]
    if wrapper != "sccache":
        return cost_of(pip, env, log)
    with sccache_server(program, env, log) as server:
        client = cost_of(pip, env, log)
    return Cost(client.seconds + server[0].seconds, max(client.megabytes, server[0].megabytes))
