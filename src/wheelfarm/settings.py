"""What wheelfarm.toml may say. docs/settings.md is its manual."""

import re
import reprlib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from wheelfarm.matrix import facts, spelling
from wheelfarm.matrix.selection import ALL, Selection, parse_axis
from wheelfarm.recipe.fields import Line, ProjectName
from wheelfarm.support.documents import Table, VersionText, read_toml

Backend = Literal["local", "container"]
SourcePolicy = Literal["auto", "upstream", "fallback"]


def _url(text: str) -> str:
    if not re.fullmatch(r"(https?|file)://\S+", text.strip()):
        raise ValueError("expected a URL that starts with https://, http:// or file://")
    return text.strip().rstrip("/")


def _torch_patch(text: str) -> str:
    minor, _, patch = text.rpartition(".")
    if minor not in facts.torch_releases() or not re.fullmatch("[0-9]{1,2}", patch):
        raise ValueError(
            f'expected a patch of a known torch, such as "2.11.1", got {reprlib.repr(text)}'
        )
    return f"{minor}.{int(patch)}"


Url = Annotated[str, AfterValidator(_url)]


def _image(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][\w./:@-]{0,400}", text, re.ASCII):
        raise ValueError(f'expected an image, such as "debian:12", got {reprlib.repr(text)}')
    return text


Image = Annotated[str, AfterValidator(_image)]


class ContainerSettings(Table):
    base: Image | None = None
    toolkits: dict[Annotated[str, AfterValidator(spelling.cuda)], Image] = {}


class MirrorSettings(Table):
    pypi: Url | None = None
    torch: Url | None = None
    conda: Url | None = None


class NamedMatrix(Table):
    recipes: list[ProjectName] = []
    torch: list[VersionText] = []
    cuda: list[VersionText] = []
    python: list[VersionText] = []
    platform: list[str] = []
    arch: list[VersionText] = []

    @field_validator("*", mode="before")
    @classmethod
    def _one_value_is_a_list(cls, value: object) -> object:
        return value if isinstance(value, list) else [value]

    @field_validator("torch", "cuda", "python", "platform", "arch")
    @classmethod
    def _spelt_out(cls, texts: list[str], info: ValidationInfo) -> list[str]:
        assert info.field_name
        return list(parse_axis(info.field_name, texts))

    @property
    def selection(self) -> Selection:
        """A matrix means the same cells to every command, so no axis is left to preference."""
        return Selection(
            torch=tuple(self.torch or [ALL]),
            cuda=tuple(self.cuda or ([] if self.torch else [ALL])),
            python=tuple(self.python or [ALL]),
            platform=tuple(self.platform or [ALL]),
            arch=tuple(self.arch),
        )


class Settings(Table):
    format: Literal[1] = 1
    sources: SourcePolicy = "auto"
    jobs: Annotated[int, Field(ge=1, le=1024)] | None = None
    backend: Backend = "local"
    shortcuts: bool = True
    sandbox: Literal["auto", "require", "off"] = "auto"
    public_url: Url | None = None
    ca_bundle: Line | None = None
    extra_torch_patches: list[Annotated[VersionText, AfterValidator(_torch_patch)]] = []
    container: ContainerSettings = ContainerSettings()
    mirrors: MirrorSettings = MirrorSettings()
    revisions: dict[ProjectName, Annotated[int, Field(ge=1, le=999_999)]] = {}
    matrix: dict[str, NamedMatrix] = {}


def built_in_matrices() -> dict[str, NamedMatrix]:
    return load_settings(Path(facts.__file__).with_name("named.toml")).matrix


def load_settings(path: Path) -> Settings:
    return read_toml(path, Settings, "docs/settings.md") if path.exists() else Settings()
