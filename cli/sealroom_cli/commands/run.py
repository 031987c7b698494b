from pathlib import Path
from typing import Annotated

import typer


def run(
    source: Annotated[str, typer.Argument(metavar="STUDY|FILE.toml", help="A protocol's name, or a protocol file.")],
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="Where the run is kept.", show_default="runs/NAME")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change one protocol value. The run is then exploratory."),
    ] = None,
    inputs: Annotated[
        list[Path] | None, typer.Option("--input", metavar="FILE", help="A data file for the study's generator.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Jobs to run at once.", show_default="the usable cores")
    ] = None,
) -> None:
    """Run a study to its decision. Run the same command again to resume."""
    from sealroom.cpus import usable_cpus
    from sealroom_cli.intent import Intent
    from sealroom_cli.local_run import run_locally
    from sealroom_cli.run_folder import RunFolder

    intent = Intent.read(source, settings or [], inputs or [])
    run_locally(intent, RunFolder(folder or intent.default_folder), workers or usable_cpus())
