"""`rebuild`."""

from pathlib import Path
from typing import Annotated

import typer

from wheelfarm.cli.terminal import TerminalProgress, say
from wheelfarm.farm import Farm
from wheelfarm.records import Records


def rebuild(
    wheel: Annotated[str, typer.Argument(help="A wheel's path, file name or sha256.")],
    checkout: Annotated[
        Path | None, typer.Option("--source", metavar="DIR", help="The folder it was built from.")
    ] = None,
) -> None:
    """Build a wheel again from its record, with an empty compile cache, and compare the bytes."""
    from wheelfarm.runners import rebuild as runner

    farm = Farm.from_environment(TerminalProgress())
    record = runner.find_record(farm, wheel)
    original = Path(wheel) if Path(wheel).is_file() else Records(farm).path_of(record.wheel)
    if not (mismatch := runner.rebuild(record, farm, checkout, original)):
        print(f"Identical: {record.wheel.filename} {record.wheel.sha256}")
        return
    print(f"Different: {record.wheel.filename}")
    if mismatch.files == []:
        say("Its files are the same. Only their compression differs.")
    for name in mismatch.files or []:
        say(f"  {name}")
    if not (record.fixed_path and mismatch.fixed_path):
        which = "The rebuild" if record.fixed_path else "The recorded build"
        say(f"{which} had no sandbox, so no fixed path, and nvcc writes paths into its output.")
    say(f"The new wheel is {mismatch.kept}")
    raise typer.Exit(1)
