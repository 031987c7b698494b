from pathlib import Path
from typing import Annotated

import typer


def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Show a run's progress, or its verdict with every criterion."""
    from sealroom.summary import summarize
    from sealroom_cli.run_folder import RunFolder

    summary = summarize(RunFolder(folder).evidence())
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        from sealroom_cli.terminal import show_summary

        show_summary(summary)
