"""Letting distributions whose packages have one name be installed side by side."""

from pathlib import Path

from wheelfarm.errors import BuildError
from wheelfarm.recipe.model import Variant
from wheelfarm.wheels.guard import guard_package

VARIANT_SOURCE = Path(__file__).with_name("shipped") / "variant.py"


def give_own_name(tree: Path, project: str, variant: Variant) -> None:
    """The default variant keeps the shared name as an alias. The hook lends it to the others."""
    shared, own = tree / variant.package, tree / variant.own_package
    if not (shared / "__init__.py").is_file():
        raise BuildError(
            f"The wheel has no package {variant.package}.", "Correct variant.package in the recipe."
        )
    shared.rename(own)
    helper = f"{guard_package(project)}.variant"
    (tree / guard_package(project)).mkdir(exist_ok=True)
    (tree / guard_package(project) / "variant.py").write_bytes(VARIANT_SOURCE.read_bytes())
    call = f"__import__({helper!r}).variant"
    with (own / "__init__.py").open("a", encoding="utf-8") as module:
        module.write(f"\n\n{call}.explain_calls(__name__)  # added by wheelfarm\n")
    if variant.default:
        shared.mkdir()
        (shared / "__init__.py").write_text(
            f"from {variant.own_package} import *  # for editors\n\n{call}.take_shared_name()\n"
        )
    else:
        announcement = tree / "wheelfarm_hook/shared" / f"{variant.package}.{variant.name}"
        announcement.parent.mkdir(parents=True)
        announcement.touch()
    for listing in tree.glob("*.dist-info/top_level.txt"):
        listing.unlink()
