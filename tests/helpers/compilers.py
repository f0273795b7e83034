"""The launcher and the real compilers, without a build script."""

import json
import re
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from helpers.commands import ok
from helpers.projects import write_files
from wheelfarm.recipe.model import Flags
from wheelfarm.stages.compile.fast_path import shortcut_config
from wheelfarm.stages.compile.shims import build_variables, configure_launcher, make_cuda_home
from wheelfarm.stages.isolation.choice import local_sandbox
from wheelfarm.stages.isolation.sandbox import Access, Sandbox
from wheelfarm.stages.toolchain.model import Toolchain
from wheelfarm.support.cache import Cache
from wheelfarm.support.progress import Progress


def plain_environment(folder, target, toolchain, flags=None):
    """No sandbox and no shortcuts. Returns the venv and the variables of a build."""
    sandbox, venv = Sandbox(folder, toolchain), toolchain.make_venv(folder / "venv")
    cache = Cache(folder / "cache", folder / "cache", Progress())
    make_cuda_home(folder / "cuda", target, sandbox, cache, None)
    configure_launcher(folder / "cuda", target, sandbox, flags or Flags())
    return venv, build_variables(folder / "cuda", target, venv)


def linked_into(folder, toolchain, **other):
    """The toolchain as links in `folder`, with `other` folders in place of some."""
    for path in toolchain.folders:
        (folder / path.name).symlink_to(other.get(path.name, path).resolve())
    return Toolchain(*(folder / path.name for path in toolchain.folders), toolchain.python_version)


def machine_code(toolchain, binary):
    """Each kernel's instructions and constants, by architecture and name."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        ok(toolchain.cuda_tool("cuobjdump"), "-xelf", "all", binary, cwd=folder)
        for cubin in Path(folder).iterdir():
            with cubin.open("rb") as stream:
                for section in ELFFile(stream).iter_sections():
                    if part := re.fullmatch(r"\.(?:text|nv\.constant2)\.(.*)", section.name):
                        key = cubin.suffixes[-2][1:], part[1]
                        found[key] = found.get(key, b"") + section.data()
    return found


class Workbench:
    """One build's scratch folder, set up as the compile stage does."""

    def __init__(
        self, folder, toolchains, target, lock, toolchain, store, kind=None, ptx_once=False, **other
    ):
        for name in ("source", "source/build"):
            (folder / name).mkdir(parents=True)
        own = linked_into(folder, toolchain, **other)
        self.folder, self.source, self.home = folder, folder / "source", folder / "cuda"
        self.sandbox = (
            kind(folder, own)
            if kind
            else local_sandbox(toolchains.isolation.sandbox, toolchains.progress, own, folder)
        )
        store.mkdir(exist_ok=True)
        (folder / "objects").symlink_to(store)
        self.venv = own.make_venv(folder / "venv", self.sandbox.inside)
        make_cuda_home(self.home, target, self.sandbox, toolchains.cache, None)
        self.env = build_variables(self.home, target, self.venv)
        shortcuts = shortcut_config(
            target, lock, toolchains.cache, self.sandbox, self.home, folder / "objects", ptx_once
        )
        configure_launcher(self.home, target, self.sandbox, Flags(), shortcuts)
        torch = own.packages / "torch/include"
        folders = [torch, torch / "torch/csrc/api/include", self.home / "include"]
        self.includes = [f"-I{each}" for each in (*folders, *own.python_includes)]

    @property
    def settings(self):
        return json.loads((self.home / "launcher.json").read_text())

    def run(self, *command, **variables):
        writable = [self.source, self.venv.folder, self.folder / "objects"]
        access = Access(self.env | variables, self.source / "build", writable, [self.home])
        return self.sandbox.run(command, access)

    def compile(self, name, *options, files=(), **variables):
        """The launcher's account, and the object."""
        write_files(self.source, dict(files))
        tool = self.home / "bin" / ("nvcc" if name.endswith(".cu") else "c++")
        output = self.source / "build/unit.o"
        output.unlink(missing_ok=True)
        words = [tool, *self.includes, *options, "-c", self.source / name, "-o", output]
        result = self.run(*words, **variables)
        assert result.code == 0, result.output
        account = re.search(rf"wheelfarm: {name}: (.*)", result.output)
        return account and account[1], output.read_bytes()

    def machine_code(self):
        """That of the last object."""
        return machine_code(self.sandbox.toolchain, self.source / "build/unit.o")

    def result_of(self, name, code, *options):
        """Compile `code`, and return the launcher's account and what its `result()` gives."""
        account, _ = self.compile(name, *options, files={name: code})
        main = '#include <cstdio>\ndouble result();\nint main() { std::printf("%g", result()); }'
        write_files(self.source, {"build/main.cpp": main})
        runtime = [f"-L{self.home}/lib64", "-lcudart_static", "-ldl", "-lrt", "-pthread"]
        runtime.append("-static-libstdc++")
        linked = self.run(self.home / "bin/c++", "main.cpp", "unit.o", *runtime)
        assert linked.code == 0, linked.output
        return account, ok(self.source / "build/a.out").stdout
