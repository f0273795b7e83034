"""The audit stage: every promise in a wheel's name and metadata, checked against its bytes."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename

from wheelfarm.errors import BuildError
from wheelfarm.matrix.facts import undotted
from wheelfarm.matrix.target import Target
from wheelfarm.support import archives, process
from wheelfarm.toolchain.model import Toolchain
from wheelfarm.wheels import archive, elf, metadata, policy
from wheelfarm.wheels.guard import guard_package
from wheelfarm.wheels.labels import file_stem, torch_requirements
from wheelfarm.wheels.manylinux import is_inside_wheel
from wheelfarm.wheels.sbom import SBOM_PATH

_FROM_PYTHON = re.compile(r"_?Py")
_FROM_DRIVER = re.compile(r"cu[A-Z]")
_SYSTEM_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC|LIBATOMIC|ZLIB)_")


@dataclass(frozen=True)
class Subject:
    """An unpacked wheel, and what it is meant for."""

    filename: str
    tree: Path
    target: Target
    toolchain: Toolchain

    @property
    def project(self) -> str:
        return parse_wheel_filename(self.filename)[0]

    @property
    def version(self) -> str:
        return str(parse_wheel_filename(self.filename)[1])

    @property
    def tags(self) -> frozenset[Tag]:
        return parse_wheel_filename(self.filename)[3]

    @property
    def dist_info(self) -> str:
        return f"{file_stem(self.project)}-{self.version}.dist-info"

    @cached_property
    def files(self) -> dict[str, Path]:
        return archive.files_in(self.tree)

    @cached_property
    def binaries(self) -> dict[str, elf.Binary]:
        return elf.binaries_in(self.tree)

    def info(self, name: str) -> bytes:
        path = self.files.get(f"{self.dist_info}/{name}")
        return path.read_bytes() if path else b""


def _identity(wheel: Subject) -> Iterator[str]:
    folders = sorted(path.name for path in wheel.tree.glob("*.dist-info"))
    if folders != [wheel.dist_info]:
        yield f"expected one {wheel.dist_info}, found {folders}"
    fields = metadata.parse(wheel.info("METADATA"))
    if canonicalize_name(fields.get("Name", "")) != wheel.project:
        yield f"METADATA names {fields['Name']}, the file name {wheel.project}"
    if fields["Version"] != wheel.version:
        yield f"METADATA has version {fields['Version']}, the file name {wheel.version}"
    if set(metadata.parse(wheel.info("WHEEL")).get_all("Tag", [])) != set(map(str, wheel.tags)):
        yield "the tags in WHEEL are not those in the file name"
    if f"+torch.{wheel.target.torch}.{wheel.target.variant}." not in wheel.version:
        yield f"the version {wheel.version} does not name {wheel.target.pair}"
    if not all(_suits_python(tag, wheel.target) for tag in wheel.tags):
        yield f"the tags are not for Python {wheel.target.python}"


def _suits_python(tag: Tag, target: Target) -> bool:
    if tag.abi == "abi3":
        return int(tag.interpreter[3:]) <= int(target.python_tag[3:])
    return tag.interpreter == target.python_tag and tag.abi.rstrip("m") == target.python_tag


def _record(wheel: Subject) -> Iterator[str]:
    rows = csv.reader(wheel.info("RECORD").decode().splitlines())
    listed = {row[0]: row[1:] for row in rows if row}
    for name in sorted({*listed, *wheel.files} - {f"{wheel.dist_info}/RECORD"}):
        if name not in wheel.files:
            yield f"RECORD lists {name}, which is missing"
        elif name not in listed:
            yield f"RECORD does not list {name}"
        else:
            content = wheel.files[name].read_bytes()
            if listed[name] != [archive.record_hash(content), str(len(content))]:
                yield f"{name} does not have the hash and size in RECORD"


def _contents(wheel: Subject) -> Iterator[str]:
    fields = metadata.parse(wheel.info("METADATA"))
    required = set(map(Requirement, fields.get_all("Requires-Dist", [])))
    for requirement in torch_requirements(wheel.target):
        if Requirement(requirement) not in required:
            yield f"METADATA does not require {requirement}"
    if not (licenses := fields.get_all("License-File")):
        yield "METADATA names no licence file"
    for name in (SBOM_PATH, *(f"licenses/{name}" for name in licenses or ())):
        if not wheel.info(name):
            yield f"{name} is missing or empty"
    if f"{guard_package(wheel.project)}/__init__.py" not in wheel.files:
        yield "the import-time torch check is missing"


def _architectures(wheel: Subject) -> Iterator[str]:
    with_kernels = {name: each for name, each in wheel.binaries.items() if each.has_device_code}
    if not with_kernels:
        yield "no binary holds GPU code"
    cuobjdump = wheel.toolchain.cuda_tool("cuobjdump")
    for name, binary in with_kernels.items():
        listing = process.run([cuobjdump, "--list-elf", "--list-ptx", binary.path], env={})
        found = set(re.findall(r"\bsm_(\d+)\.(cubin|ptx)$", listing.output, re.M))
        if missing := [a for a in wheel.target.archs if (undotted(a), "cubin") not in found]:
            yield f"{name} has no code for {', '.join(missing)}"
        # Older PTX serves the same GPUs, and more.
        if not any(
            kind == "ptx" and int(sm) <= int(undotted(wheel.target.ptx)) for sm, kind in found
        ):
            yield f"{name} has no PTX for {wheel.target.ptx}"


def _search_paths(wheel: Subject) -> Iterator[str]:
    for name, binary in wheel.binaries.items():
        for path in binary.search_paths:
            if not is_inside_wheel(path):
                yield f"{name} looks for libraries in {path!r}"


def _vendoring(wheel: Subject) -> Iterator[str]:
    for name in wheel.files:
        if policy.is_torch_or_cuda(PurePosixPath(name).name):
            yield f"{name} is a copy of a torch or CUDA library"


def _ceilings(wheel: Subject) -> Iterator[str]:
    claimed = [policy.glibc_of(tag.platform) for tag in wheel.tags]
    if None in claimed or (oldest := min(filter(None, claimed))) > policy.NEWEST_GLIBC:
        yield f"the platform tag is not {policy.NEWEST_PLATFORM} or older"
        return
    for name, binary in wheel.binaries.items():
        for need in policy.too_new(binary, oldest):
            yield f"{name} needs {need}, above manylinux_{oldest[0]}_{oldest[1]}"


def _symbols(wheel: Subject) -> Iterator[str]:
    own = {binary.path.name: binary.path for binary in wheel.binaries.values()}
    available = wheel.toolchain.torch_libraries | own
    for name, binary in wheel.binaries.items():
        for library in binary.needed:
            if library not in available and library not in policy.SYSTEM_LIBRARIES:
                yield f"{name} needs {library}, which neither torch nor the wheel provides"
        unresolved = {
            symbol
            for symbol, version in binary.imports.items()
            if not _SYSTEM_VERSION.match(version or "")
            and not _FROM_PYTHON.match(symbol)
            and not (_FROM_DRIVER.match(symbol) and "libcuda.so.1" in binary.needed)
        }
        libraries = list(binary.needed)
        for library in libraries:  # grows as the loader's search does, breadth first
            if unresolved and library in available:
                unresolved -= elf.defined_in(available[library], unresolved)
                libraries += [n for n in elf.needed_by(available[library]) if n not in libraries]
        for symbol in sorted(unresolved):
            yield f"{name} needs {symbol}, which torch {wheel.target.torch_version} does not define"


CHECKS: dict[str, Callable[[Subject], Iterator[str]]] = {
    "identity": _identity,
    "record": _record,
    "contents": _contents,
    "architectures": _architectures,
    "rpath": _search_paths,
    "vendoring": _vendoring,
    "ceilings": _ceilings,
    "symbols": _symbols,
}


def findings(wheel: Path, target: Target, toolchain: Toolchain, tree: Path) -> dict[str, list[str]]:
    """What each failed check found. `tree` is an unused path to unpack to."""
    archives.unpack(wheel, tree)
    subject = Subject(wheel.name, tree, target, toolchain)
    return {name: found for name, check in CHECKS.items() if (found := list(check(subject)))}


def audit(wheel: Path, target: Target, toolchain: Toolchain, scratch: Path, log: Path) -> None:
    failed = findings(wheel, target, toolchain, scratch / "audited")
    for name in CHECKS:
        for outcome in failed.get(name, ["passed"]):
            process.append_to_log(log, f"audit {name}: {outcome}")
    if failed:
        shown = [f"  {name}: {text}" for name, found in failed.items() for text in found[:3]]
        raise BuildError(
            "\n".join(["The wheel failed its audit:", *shown]),
            "It was discarded. docs/wheels.md explains each check.",
        )
