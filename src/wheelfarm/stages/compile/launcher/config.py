"""What the farm tells the launcher, as JSON. Every path is as the build sees it."""

from typing import TypedDict

STEP_SETTINGS = "WHEELFARM_STEP_SETTINGS"  # the variable that takes them through ccache
STEPS_PROGRAM = "compile-in-steps"


class PinnedFolders(TypedDict):
    """Folders whose content a lock file decides, so that `identity` identifies all of it."""

    folders: list[str]
    identity: str


class SlimHeader(TypedDict):
    """A folder with a stand-in for torch/extension.h."""

    name: str
    folder: str
    # The names that mean something else with it than with the real header.
    macros: list[str]
    # Each with the innermost namespaces that lose it. The global one is "".
    functions: dict[str, list[str]]
    others: dict[str, list[str]]  # types, variables and namespaces


class Shortcuts(TypedDict):
    ccache: str
    fixed_root: str  # where a sandbox that can move the build puts it
    programs: str  # the folder of STEPS_PROGRAM
    store: str
    compilers: PinnedFolders
    torch: PinnedFolders
    python: PinnedFolders
    system_includes: list[str]
    slim_headers: list[SlimHeader]  # lightest first
    shared_gencode: list[str]  # empty unless the recipe has build.ptx_once


class StepSettings(TypedDict):
    store: str
    root: str
    fixed_root: str
    notes: str  # a file for what the log should say
    folders: dict[str, list[str]]  # of the "toolkit", of "torch" and of "python"
    compilers: str  # identifies them and their environment
    project: str  # identifies the source file and all of the project that it may include
    asks_for_architecture: bool


class LauncherConfig(TypedDict):
    root: str
    tools: dict[str, str]
    gencode: list[str]
    standard: int
    python_includes: list[str]  # they come before the script's own
    includes: list[str]
    unit_header: str
    cxx: list[str]
    nvcc: list[str]
    link: list[str]
    path_map: list[str]  # for GCC, where the build is not at its fixed path
    # For `exec`: the command keeps its architectures and host compiler, and gets system headers.
    is_users_command: bool
    shortcuts: Shortcuts | None
