"""Writing a first recipe."""

import json
from pathlib import Path

from wheelfarm.recipe.inspection import Findings
from wheelfarm.recipe.model import Source
from wheelfarm.support.files import staged

_NO_TEST_YET = '''\
"""This recipe has no numerical test yet, so its wheels cannot reach the stable index.

Replace the test below with ones that compare results and gradients with an independent reference.
"""

import pytest


def test_against_a_reference():
    pytest.skip("this recipe has no numerical test yet")
'''


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # JSON's strings and lists are TOML's too


def open_questions(found: Findings) -> list[str]:
    answers = {
        "No licence file was found. Add its text as files/LICENSE.": found.license_files,
        "The licence was not recognised. Correct license.expression.": found.license_expression,
        "No module was found. Correct tests.imports.": found.modules,
    }
    return [question for question, answer in answers.items() if not answer]


def write_recipe(folder: Path, source: Source, found: Findings) -> None:
    test = f"tests/test_{folder.name.replace('-', '_')}.py"
    tables: dict[str, dict[str, object]] = {
        "": {
            "name": folder.name,
            "version": source.pypi.version if source.pypi else found.version,
            "revision": 1,
            "summary": found.summary,
            "dependencies": found.dependencies,
        },
        "license": {
            "expression": found.license_expression or "LicenseRef-Unknown",
            "files": found.license_files or ["LICENSE"],
            "non_commercial": found.non_commercial,
        },
        "source": source.model_dump(exclude_defaults=True),
        "build": {"requires": found.build_requires},
        "tests": {"imports": found.modules or [folder.name.replace("-", "_")], "gpu": [test]},
    }
    sections = []
    for title, table in tables.items():
        if lines := [f"{key} = {_toml(value)}\n" for key, value in table.items() if value]:
            sections.append("".join([f"[{title}]\n" if title else "", *lines]))
    with staged(folder) as partial:
        (partial / "tests").mkdir(parents=True)
        (partial / test).write_text(_NO_TEST_YET, encoding="utf-8")
        (partial / "recipe.toml").write_text("\n".join(sections), encoding="utf-8")
