"""Finding recipes: the bundled ones, and the home's, which win."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelfarm.errors import InputError
from wheelfarm.recipe.model import Recipe, RecipeFile
from wheelfarm.support.documents import read_toml
from wheelfarm.support.files import bundled

_MANUAL = "docs/recipes.md"


def bundled_folder() -> Path:
    return bundled("bundled-recipes", "recipes")


def recipe_paths(home_recipes: Path) -> dict[str, Path]:
    paths = {
        str(canonicalize_name(path.parent.name)): path
        for folder in (bundled_folder(), home_recipes)
        for path in folder.glob("*/recipe.toml")
    }
    return dict(sorted(paths.items()))


def known_names(home_recipes: Path, names: Sequence[str]) -> list[str]:
    """`names` in their normal spelling, or every recipe if there are none."""
    known = list(recipe_paths(home_recipes))
    wanted = list(dict.fromkeys(str(canonicalize_name(name.strip())) for name in names))
    for name in wanted:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            raise InputError(
                f"There is no recipe named {name!r}.",
                f"Did you mean {close[0]}?" if close else f"The recipes are: {', '.join(known)}.",
            )
    return wanted or known


def load_recipe(path: Path, least_revision: int = 1) -> Recipe:
    spec = read_toml(path, RecipeFile, _MANUAL)
    if spec.name != canonicalize_name(path.parent.name):
        raise InputError(
            f"{path}: name: expected {path.parent.name!r}, like its folder, got {spec.name!r}",
            "Rename one of them.",
        )
    for number, lender in enumerate(spec.tests.borrow, 1):
        if lender not in recipe_paths(path.parents[1]):
            raise InputError(
                f"{path}: tests.borrow[{number}]: expected the name of a recipe, got {lender!r}",
                "Correct the name.",
            )
    recipe = Recipe(spec.model_copy(update={"revision": max(spec.revision, least_revision)}), path)
    for number, test in enumerate(spec.tests.gpu, 1):
        if not test.startswith("upstream/") and test not in gpu_test_files(recipe):
            raise InputError(
                f"{path}: tests.gpu[{number}]: expected a file under tests/ or upstream/, "
                f"got {test!r}",
                "Add the file or correct its path.",
            )
    return recipe


def gpu_test_files(recipe: Recipe) -> dict[str, Path]:
    """The recipe's tests/ folder, laid over those that it borrows."""
    known = recipe_paths(recipe.path.parents[1])
    return {
        path.relative_to(owner.parent).as_posix(): path
        for owner in (*(known[name] for name in recipe.spec.tests.borrow), recipe.path)
        for path in sorted(owner.parent.glob("tests/**/*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def load_recipes(
    home_recipes: Path, names: Sequence[str], revisions: Mapping[str, int]
) -> list[Recipe]:
    paths = recipe_paths(home_recipes)
    return [
        load_recipe(paths[name], revisions.get(name, 1))
        for name in known_names(home_recipes, names)
    ]
