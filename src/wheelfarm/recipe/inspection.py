"""Reading what a recipe needs from a project's files, without running any of them."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.licenses import canonicalize_license_expression
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

_LICENSE_FILE = re.compile(r"(licen[cs]e|copying).*", re.I)
# A phrase from each text, most specific first, and whether it forbids commercial use.
_LICENSE_PHRASES = (
    ("gaussian-splatting license", "LicenseRef-Inria-Gaussian-Splatting", True),
    ("nvidia source code license", "LicenseRef-NVIDIA-Source-Code-NC", True),
    ("apache license version 2.0", "Apache-2.0", False),
    ("permission is hereby granted, free of charge", "MIT", False),
    ("neither the name", "BSD-3-Clause", False),
    ("redistribution and use in source and binary forms", "BSD-2-Clause", False),
)
_ALWAYS_THERE = {"torch", "setuptools", "wheel", "ninja", "numpy", "build", "packaging"}


@dataclass(frozen=True)
class Findings:
    name: str | None
    version: str
    summary: str
    license_expression: str | None
    license_files: list[str]
    non_commercial: bool
    modules: list[str]
    dependencies: list[str]
    build_requires: list[str]


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


class _Script:
    """The literal values in a setup.py, following its plain variables."""

    def __init__(self, source: str) -> None:
        self._nodes: list[ast.AST] = []
        with suppress(SyntaxError, ValueError, RecursionError):
            self._nodes = list(ast.walk(ast.parse(source)))
        self._variables = {
            target.id: node.value
            for node in self._nodes
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
        }

    def arguments(self, function: str, keyword: str) -> Iterator[Any]:
        """`keyword`, or the first positional argument for "name", of each matching call."""
        for call in self._nodes:
            if isinstance(call, ast.Call) and re.search(function, ast.unparse(call.func)):
                given = [each.value for each in call.keywords if each.arg == keyword]
                for node in given or (call.args[:1] if keyword == "name" else []):
                    with suppress(ValueError, TypeError):
                        yield ast.literal_eval(self._variables.get(ast.unparse(node), node))

    def setup(self, keyword: str) -> Any:
        return next(self.arguments(r"(^|\.)setup$", keyword), None)


def inspect_project(project: Path, repository: Path) -> Findings:
    script = _Script(_text(project / "setup.py"))
    built = HeaderParser().parsestr(_text(project / "PKG-INFO"))
    pyproject: dict[str, Any] = {}
    with suppress(tomllib.TOMLDecodeError):
        pyproject = tomllib.loads(_text(project / "pyproject.toml"))
    declared = pyproject.get("project", {})
    config = configparser.RawConfigParser()
    with suppress(configparser.Error):
        config.read_string(_text(project / "setup.cfg"))

    def field(key: str, header: str) -> str:
        candidates = (built[header], declared.get(key), script.setup(key))
        found = (*candidates, config.get("metadata", key, fallback=""))
        return next(
            (" ".join(each.split()) for each in found if each and isinstance(each, str)), ""
        )

    requirements = (
        built.get_all("Requires-Dist")
        or declared.get("dependencies")
        or script.setup("install_requires")
        or config.get("options", "install_requires", fallback="").splitlines()
    )
    files = _license_files(project) or _license_files(repository)
    expression, non_commercial = _license(" ".join(map(_text, files)))
    with suppress(ValueError):
        expression = canonicalize_license_expression(field("license", "License-Expression"))
    names = [name for name in script.arguments(r"Extension$", "name") if isinstance(name, str)]
    return Findings(
        name=field("name", "Name") or None,
        version=_version(field("version", "Version"), project),
        summary=field("description", "Summary"),
        license_expression=expression,
        license_files=[path.name for path in files],
        non_commercial=non_commercial,
        modules=_importable(list(dict.fromkeys(names)), project),
        dependencies=_requirements(requirements, {"torch"}),
        build_requires=_requirements(
            pyproject.get("build-system", {}).get("requires", []), _ALWAYS_THERE
        ),
    )


def _version(declared: str, project: Path) -> str:
    files = (*project.glob("*/_version.py"), *project.glob("*/version.py"))
    texts = map(_text, (*files, *project.glob("*/__init__.py")))
    assigned = (re.search(r"^__version__\s*=\s*['\"](.+?)['\"]", text, re.M) for text in texts)
    for candidate in (declared, *(match[1] for match in assigned if match)):
        with suppress(ValueError):
            return Version(candidate).public
    return "0.0.0"  # as setuptools has it


def _license_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_file() and _LICENSE_FILE.fullmatch(p.name))


def _license(text: str) -> tuple[str | None, bool]:
    words = " ".join(text.lower().split())
    restricted = bool(re.search("non-?commercial", words))
    for phrase, expression, non_commercial in _LICENSE_PHRASES:
        if phrase in words:
            return expression, non_commercial or restricted
    return None, restricted


def _importable(extensions: list[str], project: Path) -> list[str]:
    """The binary modules, unless they are libraries for torch.ops; then the packages."""
    sources = (path for path in project.rglob("*") if path.suffix in (".cpp", ".cc", ".cu"))
    if extensions and any(re.search("PYBIND11_MODULE|PyInit_", _text(path)) for path in sources):
        return extensions
    inits = sorted([*project.glob("*/__init__.py"), *project.glob("src/*/__init__.py")])
    ignored = re.compile("tests?|docs?|examples?|benchmarks?")
    return [path.parent.name for path in inits if not ignored.fullmatch(path.parent.name)]


def _requirements(texts: Any, left_out: set[str]) -> list[str]:
    kept = []
    for text in texts.splitlines() if isinstance(texts, str) else texts:
        with suppress(ValueError, TypeError):
            each = Requirement(text)
            if not (each.url or "extra" in str(each.marker)):
                kept += [] if canonicalize_name(each.name) in left_out else [str(each)]
    return kept
