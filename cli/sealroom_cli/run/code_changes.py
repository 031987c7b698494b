"""What `run` does about code that has changed since the run recorded it: record that too, or ask for a reason."""

import shlex
from collections.abc import Iterator
from itertools import accumulate

from sealroom._base.encoding import differing_keys
from sealroom._base.errors import InputError
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.state import Revision
from sealroom.study.definition import is_shipped
from sealroom_cli.run.folder import RunFolder
from sealroom_cli.run.format_1_hashes import parts_edited_since
from sealroom_cli.run.request import RunRequest


def refuse_unexplained_changes(request: RunRequest, folder: RunFolder, evidence: Evidence) -> None:
    """Raise if a function that has given results rests on other code now. An upgrade of Sealroom needs no reason."""
    changed = _changed_parts(request, evidence)
    if is_shipped(evidence.opened.study):
        changed &= _changed_scripts(request, evidence)
    elif not evidence.source:
        changed = parts_edited_since(folder.path / "code.json", evidence.study)
    if stale := sorted(changed.intersection(_parts_with_results(evidence.revision))):
        raise InputError(
            f"this folder holds results of {', '.join(stale)}, whose code or files have changed since. Undo that, or "
            "run the new code in a new folder with --dir, or put the change on record:\n"
            f"  sealroom amend {shlex.quote(str(folder.path))} {shlex.quote(request.source)} --reason TEXT"
        )


def automatic_reason(request: RunRequest, evidence: Evidence) -> str | None:
    """The reason for the amendment that `run` must record before it goes on, if it must. A canonical run never does."""
    if not evidence.source or evidence.source == request.study_source or evidence.revision.ended or request.canonical:
        return None
    if not (changed := sorted(_changed_parts(request, evidence))):
        return (
            "Recorded by `sealroom run`: files or packages changed, but not the code of any of the study's functions."
        )
    if is_shipped(evidence.opened.study) and not _changed_scripts(request, evidence):
        return f"Recorded by `sealroom run`: the installed Sealroom has other code for {', '.join(changed)}."
    return f"Recorded by `sealroom run`: the code of {', '.join(changed)} changed before it had given a result."


def _changed_parts(request: RunRequest, evidence: Evidence) -> set[str]:
    then, now = evidence.source, request.study_source
    return set(differing_keys(then.parts, now.parts)) if then and now else set()


def _changed_scripts(request: RunRequest, evidence: Evidence) -> set[str]:
    then, now = evidence.source, request.study_source
    return {part for part in now.scripts if then.scripts.get(part) != now.scripts[part]} if then and now else set()


def _parts_with_results(revision: Revision) -> Iterator[str]:
    results = {
        "generate": revision.datasets,
        "label": revision.releases,
        "answer": any(map(revision.transcript, revision.releases)),
        "fit": revision.fits,
        "score": revision.scores,
        "select": revision.freeze,
        "plan": revision.decision,
        "decide": revision.decision,
    }
    yield from (part for part, given in results.items() if given)
    for name in {cell.rpartition("/")[2] for cell in revision.checks}:  # A variant follows the name, after a dot.
        yield from (f"checks.{part}" for part in accumulate(name.split("."), "{}.{}".format))
