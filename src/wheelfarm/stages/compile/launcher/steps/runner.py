"""Running the commands of one unit, and noting what they print and which files they read."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from ..includes import listed_files


class DeclinedError(Exception):
    """The unit must be compiled by its own command. The message says why."""


class StepError(DeclinedError):
    def __init__(self, command: str, code: int, output: bytes) -> None:
        super().__init__(f"{os.path.basename(shlex.split(command)[0])} failed on the pruned code")
        self.code, self.output = code, output


class Runner:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._env = {**os.environ, **variables}
        self.output = b""
        self._read: dict[str, None] = {}

    def run(self, command: str, is_quiet: bool = False) -> bytes:
        """Run a line with the shell, as nvcc does, and return what it prints."""
        done = subprocess.run(
            command, shell=True, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        if done.returncode:
            raise StepError(command, done.returncode, done.stdout)
        self.output += b"" if is_quiet else done.stdout
        return done.stdout

    def preprocess(self, command: str, output: str, temporary: Sequence[str] = ()) -> list[str]:
        """Run a command that writes `output`. Return what it read outside `temporary` folders."""
        listing = f"{output}.d"
        self.run(f"{command} -MD -MF {shlex.quote(listing)}")
        files = [path for path in listed_files(listing) if not path.startswith(tuple(temporary))]
        os.unlink(listing)
        self._read |= dict.fromkeys(files)
        return files

    def write_dependencies(self, target: str, path: str) -> None:
        names = [name.replace(" ", r"\ ").replace("#", r"\#") for name in (target, *self._read)]
        with open(path, "wb") as stream:
            stream.write(os.fsencode(f"{names[0]}: " + " \\\n ".join(names[1:]) + "\n"))
