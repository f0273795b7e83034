"""Checking out one commit with its submodules."""

import os
from pathlib import Path

from wheelfarm.errors import SourceError, UnreachableError
from wheelfarm.support import process
from wheelfarm.support.files import remove
from wheelfarm.support.mirrors import Mirrors

_ANSWER_SECONDS = 45
_TRANSFER_SECONDS = 3600
# These would point git at the caller's repository, as they do inside a git hook.
_REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}
_OPTIONS = (
    "core.autocrlf=false",
    "core.eol=lf",
    "core.longpaths=true",
    f"core.hooksPath={os.devnull}",
    "http.lowSpeedLimit=1000",
    "http.lowSpeedTime=60",
)


def check_out(
    url: str, commit: str, submodules: bool, tree: Path, mirrors: Mirrors, log: Path | None
) -> str:
    """Leave the files of a commit, branch or tag in `tree`, and return its commit id.

    The user's git configuration names any mirror.
    """
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    env["GIT_TERMINAL_PROMPT"] = "0"
    if mirrors.ca_bundle:
        env.setdefault("GIT_SSL_CAINFO", mirrors.ca_bundle)
    options = list(_OPTIONS)
    if url.startswith(("/", "file://")):  # a remote repository may not name local submodules
        options.append("protocol.file.allow=always")
    git = ["git", *(word for option in options for word in ("-c", option))]
    shown = process.redact(url)

    def attempt(*words: str, timeout: float = _TRANSFER_SECONDS) -> process.Finished:
        return process.run([*git, *words], env=env, cwd=tree, log=log, timeout=timeout)

    def must(*words: str, timeout: float = _TRANSFER_SECONDS) -> None:
        if (result := attempt(*words, timeout=timeout)).code:
            cause = f"git could not fetch {shown}:\n{result.tail(3)}"
            if "No space left on device" in result.output:
                raise SourceError(f"{cause}\n  No space left on device", "")
            raise UnreachableError(cause, "Check the URL and the network, or use --source DIR.")

    tree.mkdir()
    must("init", "--quiet")
    must("remote", "add", "origin", "--", url)
    must("ls-remote", "origin", "HEAD", timeout=_ANSWER_SECONDS)
    # Not every server hands out a single commit by its id.
    fetched = "FETCH_HEAD"
    if attempt("fetch", "--quiet", "--depth=1", "--", "origin", commit).code:
        must("fetch", "--quiet", "--tags", "origin")
        fetched = f"{commit.lstrip('-')}^{{commit}}"
    if (result := attempt("checkout", "--quiet", "--detach", fetched)).code:
        raise SourceError(
            f"Cannot check out commit {commit} of {shown}:\n{result.tail(3)}",
            "Name a commit that the repository has.",
        )
    update = ("submodule", "update", "--quiet", "--init", "--recursive")
    if submodules and attempt(*update, "--depth=1").code:
        must("submodule", "deinit", "--quiet", "--force", "--all")
        remove(tree / ".git/modules")
        must(*update)
    commit_id = (tree / ".git/HEAD").read_text().strip()
    for repository in list(tree.rglob(".git")):
        remove(repository)
    return commit_id
