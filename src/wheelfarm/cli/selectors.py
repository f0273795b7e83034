"""The arguments that choose cells, shared by every command that takes them."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

import typer

from wheelfarm.cli.terminal import TerminalProgress
from wheelfarm.client.caller import Caller, find_caller
from wheelfarm.errors import InputError
from wheelfarm.farm import Farm
from wheelfarm.matrix.facts import LINUX
from wheelfarm.matrix.selection import Preference, Selection, parse_axis, select
from wheelfarm.recipe import cells
from wheelfarm.recipe.model import Recipe
from wheelfarm.settings import NamedMatrix

_Texts = list[str] | None

Recipes = Annotated[
    _Texts, typer.Argument(metavar="RECIPE", help="Default: every recipe.", show_default=False)
]
Torch = Annotated[_Texts, typer.Option(metavar="2.11", help="Repeatable; `all` takes every one.")]
Cuda = Annotated[_Texts, typer.Option(metavar="13.0", help="Default with --torch: PyPI's.")]
Python = Annotated[_Texts, typer.Option(metavar="3.12")]
Platform = Annotated[_Texts, typer.Option(metavar="linux-x86_64|windows-amd64")]
Arch = Annotated[_Texts, typer.Option(metavar="8.6", help="Default: all that torch supports.")]
Matrix = Annotated[str | None, typer.Option(metavar="NAME", help="A matrix in wheelfarm.toml.")]


@dataclass(frozen=True)
class Chosen:
    farm: Farm
    recipes: list[Recipe]
    selection: Selection

    def every_cell(self) -> list[cells.Cell]:
        """An open axis means every value."""
        return cells.plan(self.recipes, select(self.selection))

    def cells_to_build(self) -> list[cells.Cell]:
        """An open axis means the caller's value, or else the usual one."""
        selection = self.selection
        caller = Caller("3.12") if selection.torch and selection.python else find_caller()
        torch = _minor(caller.torch)
        if torch and not selection.torch and not selection.cuda:
            self.farm.progress.note(f"Found torch {caller.torch} with Python {caller.python}.")
            cuda = _minor(caller.cuda)
            if not cuda:
                self.farm.progress.note(
                    "That torch has no CUDA. The wheels will be for its CUDA build on PyPI."
                )
            selection = replace(
                selection,
                torch=(torch,),
                cuda=(cuda,) if cuda else (),
                python=selection.python or (caller.python,),
            )
        return cells.plan(self.recipes, select(selection, Preference(caller.python, LINUX, torch)))


def _minor(version: str | None) -> str | None:
    match = re.match(r"[0-9]+\.[0-9]+", version or "")
    return match[0] if match else None


def choose(
    recipes: _Texts,
    torch: _Texts,
    cuda: _Texts,
    python: _Texts,
    platform: _Texts,
    arch: _Texts,
    matrix: str | None,
) -> Chosen:
    farm = Farm.from_environment(TerminalProgress())
    named = _named_matrix(farm, matrix) if matrix else None
    given = {"torch": torch, "cuda": cuda, "python": python, "platform": platform, "arch": arch}
    axes = {}
    for axis, texts in given.items():
        try:
            if texts:
                axes[axis] = parse_axis(axis, texts)
        except ValueError as error:
            raise InputError(f"--{axis}: {error}", "Correct the option.") from None
    selection = replace(named.selection if named else Selection(), **axes)
    return Chosen(farm, farm.recipes(recipes or (named.recipes if named else [])), selection)


def _named_matrix(farm: Farm, name: str) -> NamedMatrix:
    known = farm.settings.matrix
    if name not in known:
        raise InputError(
            f"{farm.home / 'wheelfarm.toml'} has no [matrix.{name}].",
            f"It has: {', '.join(known)}." if known else "Add one; docs/settings.md shows how.",
        )
    return known[name]
