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
    canonical: Annotated[
        bool, typer.Option("--canonical", help="Run for the record: pushed code, and the real beacon 48 hours ahead.")
    ] = False,
    services: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Other endpoints and trust roots for a canonical run.")
    ] = None,
    carry: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A reply that `sealroom errand` fetched on another machine.")
    ] = None,
) -> None:
    """Run a study to its decision. Run the same command again to resume."""
    from sealroom.cpus import usable_cpus
    from sealroom.errors import InputError
    from sealroom_cli.canonical.lane import enter
    from sealroom_cli.intent import Intent
    from sealroom_cli.local_run import run_locally
    from sealroom_cli.run_folder import RunFolder

    if not canonical and (services or carry):
        raise InputError("--services and --carry are for a run with --canonical")
    intent = Intent.read(source, settings or [], inputs or [], canonical=canonical)
    run_folder, lane = RunFolder(folder or intent.default_folder), None
    if not run_folder.record.exists():  # Otherwise they are frozen, and must be the same.
        intent.check_inputs()
    if canonical:
        intent, lane = enter(intent, run_folder, services, carry)
    run_locally(intent, run_folder, workers or usable_cpus(), lane)
