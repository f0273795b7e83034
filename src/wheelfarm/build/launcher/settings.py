"""What the farm tells the launcher, as JSON. Every path is as the build sees it."""

from typing import TypedDict


class Locked(TypedDict):
    """Folders whose content a lock decides, so that `identity` can stand for all of it."""

    folders: list[str]
    identity: str


class SlimHeader(TypedDict):
    """A folder with a stand-in for torch/extension.h."""

    name: str
    folder: str
    # What the real header has and this one lacks.
    lost_macros: list[str]
    lost_operators: list[str]


class Shortcuts(TypedDict):
    ccache: str
    store: str
    compilers: Locked
    torch: Locked
    python: Locked
    system_includes: list[str]
    slim_headers: list[SlimHeader]  # lightest first


class Settings(TypedDict):
    root: str
    tools: dict[str, str]
    gencode: list[str]
    standard: int
    includes: list[str]
    unit_header: str
    cxx: list[str]
    nvcc: list[str]
    link: list[str]
    shortcuts: Shortcuts | None
