from pathlib import Path
from typing import Annotated

import typer

from sealroom_cli.commands.run import Inputs, Settings, Source


def debug(
    source: Source,
    cell: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A fit, check or dataset. By default, the plan's first fit.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="A run to take earlier stages' results and inputs from.")
    ] = None,
    settings: Settings = None,
    inputs: Inputs = None,
) -> None:
    """Run one fit, check or dataset in the foreground, off the record. `breakpoint()` works in the study's code."""
    from sealroom_cli.debugging import debug_cell
    from sealroom_cli.run.folder import RunFolder
    from sealroom_cli.run.request import RunRequest

    debug_cell(RunRequest.read(source, settings or [], inputs or []), cell, RunFolder(folder) if folder else None)
