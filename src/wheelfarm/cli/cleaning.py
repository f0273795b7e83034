"""`gc`."""

from typing import Annotated

import typer

from wheelfarm.cli.terminal import TerminalProgress, say
from wheelfarm.farm import Farm
from wheelfarm.support.gc import collect


def gc(
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Remove what was unused for this long.")
    ] = 14,
    everything: Annotated[bool, typer.Option("--all", help="Empty the caches.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Free disk in the caches. Wheels, records and indexes stay."""
    cache = Farm.from_environment(TerminalProgress()).cache
    result = collect(cache, 0 if everything else older_than, dry_run)
    for path in result.removed:
        print(path)
    say(f"{'Would free' if dry_run else 'Freed'} {result.freed_bytes / 1e9:.2f} GB.")
    if result.kept_bytes:
        say(f"{result.kept_bytes / 1e9:.2f} GB was used recently; --all removes that too.")
