"""The publish stage. Files land first, then the catalogue, then the pages that name them."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wheelfarm.farm import Farm
from wheelfarm.index.catalogue import (
    Channel,
    Entry,
    Role,
    is_pair_only,
    read_catalogue,
    write_catalogue,
)
from wheelfarm.index.explanation import explanation_sdist
from wheelfarm.index.gate import why_not_stable
from wheelfarm.index.markers import marker_wheels
from wheelfarm.index.pages import pages
from wheelfarm.matrix.target import Target
from wheelfarm.records import BuildRecord, Records
from wheelfarm.support.files import PARTIAL_PREFIX, remove, write_if_changed
from wheelfarm.wheels import archive, metadata


@dataclass
class Published:
    accepted: list[BuildRecord] = field(default_factory=list)
    refused: list[tuple[BuildRecord, str]] = field(default_factory=list)


def publish(farm: Farm, channel: Channel, records: Sequence[BuildRecord]) -> Published:
    store, result = Records(farm), Published()
    with farm.mutexes.hold(f"index-{channel}"):
        index = _Index(farm.index_root / channel, channel)
        for record in records:
            if reason := _refusal(record, channel, index, store):
                result.refused.append((record, reason))
                continue
            for wheel in (*record.dependencies, record.wheel):
                role: Role = "extension" if wheel is record.wheel else "dependency"
                content = store.path_of(wheel).read_bytes()
                index.add_wheel(wheel.filename, content, role, record.target)
            result.accepted.append(record)
        if index.entries:
            index.finish(farm.settings.extra_torch_patches)
    return result


def _refusal(record: BuildRecord, channel: Channel, index: "_Index", store: Records) -> str | None:
    if channel == "stable" and (reason := why_not_stable(store.gpu_tests(record.wheel))):
        return reason
    if not store.is_intact(record):
        return "its file is missing or altered. Run `wheelfarm build` to make it again."
    if index.has_other_bytes_for(record):
        revision = int(record.version.rpartition(".")[2]) + 1
        return (
            "that version is already published with other bytes, and published files never "
            f"change. Set `revision = {revision}` in the recipe, or `{record.recipe} = {revision}` "
            "under [revisions] in wheelfarm.toml, and run again: that compiles nothing."
        )
    return None


class _Index:
    def __init__(self, folder: Path, channel: Channel) -> None:
        self._folder, self._channel = folder, channel
        self.entries = read_catalogue(folder)
        for leftover in list(folder.rglob(f"{PARTIAL_PREFIX}*")):
            remove(leftover)

    def has_other_bytes_for(self, record: BuildRecord) -> bool:
        """Under any file name, since a rebuild may earn another manylinux tag."""
        return any(
            entry.sha256 != record.wheel.sha256
            for entry in self.entries.values()
            if (entry.project, entry.version) == (record.recipe, record.version)
            and (entry.target == record.target or entry.filename == record.wheel.filename)
        )

    def add_wheel(self, filename: str, content: bytes, role: Role, target: Target) -> None:
        entry = self._add(filename, content, archive.read_metadata(io.BytesIO(content)), role)
        listing = {
            "pairs": sorted({*entry.pairs, target.pair}),
            "target": target if role == "extension" else None,
            "pair_only": role == "extension" and is_pair_only(target, self._channel),
        }
        self.entries[filename] = entry.model_copy(update=listing)

    def _add(self, filename: str, content: bytes, core_metadata: bytes, role: Role) -> Entry:
        fields = metadata.parse(core_metadata)
        new = Entry(
            filename=filename,
            role=role,
            project=fields["Name"],
            version=fields["Version"],
            sha256=hashlib.sha256(content).hexdigest(),
            size=len(content),
            metadata_sha256=hashlib.sha256(core_metadata).hexdigest(),
            requires_python=fields["Requires-Python"],
        )
        entry = self.entries.setdefault(filename, new)
        # Two cells may each make a dependency's wheel from its sdist. The first one stays.
        if entry.sha256 == new.sha256:
            write_if_changed(self._folder / "files" / filename, content)
            write_if_changed(self._folder / "files" / f"{filename}.metadata", core_metadata)
        return entry

    def finish(self, extra_patches: Sequence[str]) -> None:
        projects: dict[str, list[Entry]] = defaultdict(list)
        pairs: dict[str, Target] = {}
        for entry in self.entries.values():
            if entry.target:
                pairs[entry.target.pair] = entry.target
                if not entry.pair_only:
                    projects[entry.project].append(entry)
        builds: dict[str, list[str]] = defaultdict(list)
        for pair, target in pairs.items():
            for marker in marker_wheels(target.torch, target.cuda, extra_patches):
                self.add_wheel(marker.filename, marker.content, "marker", target)
                builds[pair].insert(0, marker.torch_build)
        self._replace_explanations(projects, builds)
        write_catalogue(self._folder, self.entries)
        for path, content in pages(self.entries.values()):
            write_if_changed(self._folder / path, content)

    def _replace_explanations(
        self, projects: dict[str, list[Entry]], builds: dict[str, list[str]]
    ) -> None:
        """An outdated one leaves the pages. Its file stays, for installers that cached them."""
        outdated = {name for name, entry in self.entries.items() if entry.role == "explanation"}
        for wheels in projects.values():
            sdist = explanation_sdist(wheels, builds)
            self._add(sdist.filename, sdist.content, sdist.core_metadata, "explanation")
            outdated.discard(sdist.filename)
        for name in outdated:
            del self.entries[name]
