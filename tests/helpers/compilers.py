"""The launcher and the real compilers, without a build script."""

import json
import re

from helpers.projects import write_files
from wheelfarm.build.fast_path import shortcut_settings
from wheelfarm.build.shims import configure_launcher, make_cuda_home
from wheelfarm.isolation.bubblewrap import local_sandbox
from wheelfarm.isolation.sandbox import Access, Sandbox
from wheelfarm.recipe.model import Flags
from wheelfarm.toolchain.model import Toolchain


def plain_environment(folder, target, toolchain, flags=None):
    """No sandbox and no shortcuts. Returns the venv and the variables of a build."""
    sandbox, venv = Sandbox(folder, toolchain), toolchain.make_venv(folder / "venv")
    env = make_cuda_home(folder / "cuda", target, sandbox, venv, None)
    configure_launcher(folder / "cuda", target, sandbox, flags or Flags())
    return venv, env


class Workbench:
    """One build's scratch folder, set up as the compile stage does."""

    def __init__(self, folder, farm, target, lock, toolchain, store, sandboxed=True, **other):
        for name in ("source", "source/build"):
            (folder / name).mkdir(parents=True)
        for path in toolchain.folders:
            (folder / path.name).symlink_to(other.get(path.name, path).resolve())
        own = Toolchain(*(folder / path.name for path in toolchain.folders), target.python)
        self.folder, self.source, self.home = folder, folder / "source", folder / "cuda"
        self.sandbox = local_sandbox(farm, own, folder) if sandboxed else Sandbox(folder, own)
        store.mkdir(exist_ok=True)
        (folder / "objects").symlink_to(store)
        self.venv = own.make_venv(folder / "venv", self.sandbox.inside)
        self.env = make_cuda_home(self.home, target, self.sandbox, self.venv, None)
        shortcuts = shortcut_settings(
            target, lock, farm, self.sandbox, self.home, folder / "objects"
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
