import hashlib
import io
import shutil
import tarfile
from pathlib import Path

from helpers.commands import ok

TINY_OPS = Path(__file__).parents[1] / "tiny_ops"
# Can it read a file, connect to a port, touch the toolchain, take 1.5 GB, and write its output?
NOSY = """
import os, socket, subprocess, sys
def can(action):
    try:
        action()
    except (OSError, subprocess.CalledProcessError):
        return "no"
    return "yes"
greedy = [sys.executable, "-c", "size = 1_500_000_000; b'x' * size"]
print(
    can(lambda: open(sys.argv[1]).read()),
    can(lambda: socket.create_connection(("127.0.0.1", int(sys.argv[2]))).close()),
    can(lambda: os.utime(sys.argv[3])),
    can(lambda: subprocess.run(greedy, check=True, capture_output=True)),
    can(lambda: open("output", "w").close()),
)
"""


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def recipe_text(name="tiny-ops", source='path = "source"', top="", rest=""):
    return f"""\
name = "{name}"
version = "1.0"
{top}
[license]
expression = "MIT"
files = ["LICENSE"]

[source]
{source}

[tests]
imports = ["tiny_ops._C", "tiny_top"]

{rest}
"""


def write_recipe(home, name="tiny-ops", **parts):
    write_files(home / "recipes" / name, {"recipe.toml": recipe_text(name, **parts)})
    return home / "recipes" / name / "recipe.toml"


def write_tiny_recipe(home, name="tiny-ops", **parts):
    path = write_recipe(home, name, **parts)
    shutil.copytree(TINY_OPS, path.with_name("source"), dirs_exist_ok=True)
    return path


def git(folder, *words):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    return ok("git", *identity, "-c", "protocol.file.allow=always", *words, cwd=folder).stdout


def commit(folder, files):
    write_files(folder, files)
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "change")
    return git(folder, "rev-parse", "HEAD").strip()


def tarball(files, extra=(), mode="w:gz"):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=mode) as tar:
        for info in extra:
            tar.addfile(info)
        for name, text in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(text.encode())
            tar.addfile(info, io.BytesIO(text.encode()))
    return output.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()
