from pathlib import Path
from typing import Annotated, Any

import typer

from sealroom_cli.commands.run import Workers
from sealroom_cli.commands.verify import Trust


def _limit(meaning: str) -> Any:
    return typer.Option(metavar="N", min=0, max=1e6, help=f"{meaning} By default, 80% of what is free.")


def score(
    request: Annotated[Path, typer.Argument(metavar="REQUEST", help="The request.zip that a researcher sent.")],
    data: Annotated[Path, typer.Option("--input", metavar="DATA", help="The test set, as you sealed it.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="REPLY", help="The file to send back.")] = Path(
        "reply.json"
    ),
    bundled_code: Annotated[
        bool, typer.Option("--bundled-code", help="Run the request's code, in the sandbox. Without this nothing runs.")
    ] = False,
    another: Annotated[
        bool, typer.Option("--another", help="Agree to answer, although this test set has answered another request.")
    ] = False,
    save_code: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the request's protocol and code here, to read.")
    ] = None,
    allowed: Annotated[
        list[str] | None,
        typer.Option("--allow", metavar="PATH|VARIABLE|gpu", help="Let the code have what the protocol declares."),
    ] = None,
    trust: Trust = None,
    workers: Workers = None,
    minutes: Annotated[float, typer.Option(metavar="N", min=0, help="Stop the code after this long.")] = 24 * 60,
    memory_gb: Annotated[float | None, _limit("Stop the code above this much memory.")] = None,
    disk_gb: Annotated[float | None, _limit("Stop the code once it has filled this much of TMPDIR's disk.")] = None,
) -> None:
    """Score a researcher's frozen models on your test set, and sign the metrics that their protocol declared."""
    from sealroom._base.cpus import usable_cpus
    from sealroom_cli.owner import scoring
    from sealroom_cli.owner.limits import Limits

    scoring.score(
        request,
        data,
        output,
        trust=trust or [],
        allowed=allowed or [],
        workers=workers or usable_cpus(),
        limits=Limits.of(minutes, memory_gb, disk_gb),
        runs_code=bundled_code,
        another=another,
        code_folder=save_code,
    )
