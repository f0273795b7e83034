"""`recipe new`, `recipe lint` and `recipe schema`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from packaging.utils import InvalidName, canonicalize_name

from wheelfarm.cli.selectors import Recipes
from wheelfarm.cli.terminal import TerminalProgress, say
from wheelfarm.errors import InputError
from wheelfarm.farm import Farm
from wheelfarm.recipe.library import known_names
from wheelfarm.recipe.model import RecipeFile

app = typer.Typer(help="Write and check recipes.", no_args_is_help=True)


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The distribution's name.")],
    pypi: Annotated[str | None, typer.Option(metavar="SPEC", help="An sdist: NAME[==1.2].")] = None,
    git: Annotated[str | None, typer.Option(metavar="URL", help="URL[@REVISION].")] = None,
    path: Annotated[Path | None, typer.Option(metavar="DIR", help="A local folder.")] = None,
) -> None:
    """Write a recipe under the home's recipes/, from a project's own files."""
    from wheelfarm.recipe import inspection, scaffold
    from wheelfarm.sources import edits, pinning

    if sum(map(bool, (pypi, git, path))) != 1:
        raise InputError("A recipe has one source.", "Give one of --pypi, --git and --path.")
    farm = Farm.from_environment(TerminalProgress())
    try:
        folder = farm.home / "recipes" / canonicalize_name(name, validate=True)
    except InvalidName:
        raise InputError(f"{name!r} is not a project name.", "Use one such as my-ops.") from None
    if folder.exists():
        raise InputError(f"{folder} exists already.", "Choose another name, or remove it.")
    with farm.cache.scratch() as work:
        if path:
            source, tree = pinning.pin_folder(path, folder)
        else:
            pin = pinning.pin_pypi if pypi else pinning.pin_git
            source, tree = pin(pypi or git or "", farm, work / "source")
        project = edits.inside(tree, source.subdirectory)
        if not project.is_dir():
            raise InputError(f"The source has no folder {source.subdirectory}.", "Correct the URL.")
        found = inspection.inspect_project(project, tree)
        scaffold.write_recipe(folder, source, found)
    if found.name and canonicalize_name(found.name) != folder.name:
        say(f"The project calls itself {found.name}. Its wheels will be named {folder.name}.")
    for question in scaffold.open_questions(found):
        say(question)
    say(f"Next: wheelfarm build {folder.name}")
    print(folder / "recipe.toml")


@app.command()
def lint(recipes: Recipes = None) -> None:
    """Check recipes without fetching or building anything."""
    farm = Farm.from_environment(TerminalProgress())
    code = 0
    for name in known_names(farm.home / "recipes", recipes or []):
        try:
            farm.recipes([name])
            print(f"{name}: ok")
        except InputError as error:
            say(f"error: {error}")
            code = error.exit_code
    raise typer.Exit(code)


@app.command()
def schema() -> None:
    """Print the JSON Schema of recipe.toml, for editors."""
    print(json.dumps(RecipeFile.model_json_schema(), indent=1))
