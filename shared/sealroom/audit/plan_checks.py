"""The checks that need the study's code: the run followed its protocol, and the decision follows from the run."""

import json
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sealroom._base.blobs import Drafts
from sealroom._base.encoding import exact_json
from sealroom._base.errors import InputError
from sealroom._base.text import counted
from sealroom.audit.compare import keys_beyond_rounding
from sealroom.audit.context import Audit
from sealroom.audit.kept_checks import check_keys
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.next_steps import Action, plan_of, recorded
from sealroom.evaluation.owner import request_in
from sealroom.evaluation.verdict import decision_of, selection_of
from sealroom.ledger.documents import Order
from sealroom.ledger.events import BaseEvent
from sealroom.ledger.state import Revision
from sealroom.study.criteria import WORDING
from sealroom.study.definition import function, is_shipped, load_study, study_names
from sealroom.study.packages import differences_behind
from sealroom.study.plan import Fit
from sealroom.study.snapshot import differing_files, roots_of
from sealroom.workers.task_builders import order_for


def find_study(audit: Audit) -> list[str]:
    """Look for the installed study, and compare it with the recorded one."""
    name, latest = audit.opened.study, audit.revisions[-1]
    source, first = latest.source, audit.revisions[0].revision.registration.source
    found = ["format 1 did not record the study's code"]
    if source:
        when = "before any result" if first else "at an amendment"
        packages = counted(len(source.packages), "package")
        found = [f"{counted(len(source.texts), 'file')} and the versions of {packages}, first recorded {when}"]
    if name not in study_names():
        audit.undecided.append(f"the study {name!r} is not installed")
        return [*found, audit.undecided[-1]]
    try:
        load_study(name)
        differing = differing_files(name, source) if source else []
    except InputError as error:
        audit.undecided.append(str(error))
        return [*found, "the installed study does not load"]
    audit.has_study = True
    if differing:
        more = f" and {len(differing) - 20:,} more" if differing[20:] else ""
        audit.other_code.append(
            f"the installed study differs from the recorded one in {', '.join(differing[:20])}{more}"
        )
    elif source:
        found.append("the study at hand has the same source")
    elif not is_shipped(name):  # Sealroom's tests hold its own studies to the same results.
        audit.other_code.append("the installed study may not be the version that ran")
    judged_by = _judging_code(audit, latest)
    audit.recomputable = [each for each in audit.revisions if _judging_code(audit, each) == judged_by]
    if earlier := [str(each.revision.number) for each in audit.revisions if each not in audit.recomputable]:
        found.append(f"revision {', '.join(earlier)} was planned or decided by other code, and is not computed again")
    return found + audit.other_code


def doubts(audit: Audit) -> list[str]:
    """Why a result that the study has just computed here may differ from an honest record."""
    source = audit.revisions[-1].source
    return audit.other_code + (differences_behind(list(sys.modules), source.packages) if source else [])


def _judging_code(audit: Audit, evidence: Evidence) -> list[str | None] | None:
    if evidence.source is None:
        return None
    parts = audit.parts.get(evidence.revision.registration.source, evidence.source.parts)
    return [parts.get(part) for part in ("plan", "select", "decide")]


def _check_standing(audit: Audit, evidence: Evidence) -> None:
    if evidence.study.bar_to_standing and evidence.standing != "exploratory":
        from sealroom.study.files import Files  # It loads NumPy, which most audits do without.

        registration = evidence.revision.registration
        if not all(map(audit.stored.has_input, registration.inputs.values())):
            audit.unanchored.append(f"The run's {evidence.standing} standing rests on inputs that are withheld.")
            return
        with audit.blaming(registration), TemporaryDirectory(prefix="sealroom-") as scratch:
            inputs = Files(registration.inputs, cache(partial(audit.stored.blob, drafts=Drafts(Path(scratch)))))
            bar = function(evidence.study.bar_to_standing)(evidence.protocol, inputs)
        audit.require(not bar, registration, f"the run claims {evidence.standing} standing, but {bar}")


def check_plan(audit: Audit) -> str:
    for evidence in audit.recomputable:
        with audit.blaming(evidence.revision.registration):
            plan = plan_of(evidence)
        _check_standing(audit, evidence)
        if asked := evidence.revision.owner_request:
            same = request_in(evidence).jobs == tuple(step.id for step in plan.for_owner)
            audit.require(same, asked, "the owner was asked for other jobs than the plan's")
        planned = {(step.action, cell): stage for step, stage in plan.stage_of.items() for cell in plan.cell_ids(step)}
        reached = 0
        for action, cell_id, event in sorted(_work(evidence.revision), key=lambda work: audit.entry(work[2]).index):
            what = f"{action} {cell_id}"
            audit.require((action, cell_id) in planned, event, f"the plan does not call for anyone to {what} here")
            stage = planned[action, cell_id]
            audit.require(stage >= reached, event, f"it is too late to {what}: a later stage has begun")
            reached = stage
        for step in plan.cells:
            if step.action == "fit":
                _check_orders(audit, evidence, plan.cell(step, Fit))
        check_keys(audit, evidence)
    if source := (latest := audit.revisions[-1]).source:
        roots = roots_of(latest.protocol, source.files, source.paths)
        differing = sorted({part for part, _ in roots.items() ^ source.roots.items()})
        audit.require_same(latest.revision.registration, "the record of its functions", differing)
    fits = counted(sum(len(evidence.revision.releases) for evidence in audit.recomputable), "fit")
    return f"the stages ran in the plan's order, with {fits} ordered as the plan and the protocol say"


def _work(revision: Revision) -> Iterator[tuple[Action, str, BaseEvent]]:
    """Each event that only a step of the plan can justify."""
    actions: list[Action] = ["generate", "check", "fit", "score", "freeze"]
    if revision.freeze and revision.freeze.kept_from is None:  # A kept freeze brings its pulse along.
        actions += ["authorize", "open"]
    yield from ((action, *each) for action in actions for each in recorded(revision, action).items())
    yield from (("fit", fit, event) for fit, event in revision.fits.items() if revision.releases[fit].kept_from is None)


def _check_orders(audit: Audit, evidence: Evidence, fit: Fit) -> None:
    """Check a fit's orders against the plan and the protocol, except for its labels, which only a replay can."""
    for release in filter(None, map(evidence.revision.releases.get, fit.replica_ids)):
        with audit.blaming(release):
            implied = order_for(evidence, fit, release.id, None)
            order = Order.model_validate_json(evidence.read(release.order))
            # As the trainer would read it today, for the study may since have gained a field with a default.
            view = evidence.study.trainer_view.model_validate_json(exact_json(order.view))
            order = order.model_copy(update={"view": view.model_dump(mode="json")})
        if evidence.study.label:
            audit.require(release.receipt or evidence.standing != "canonical", release, "its labels have no receipt")
            implied = implied.model_copy(update={"files": order.files | implied.files})
        then, now = (each.model_dump(mode="json", exclude={"key"}) for each in (order, implied))
        audit.require_same(release, f"the order for {release.id}", keys_beyond_rounding(then, now))


def check_selections(audit: Audit) -> str:
    for evidence in audit.recomputable:
        if freeze := evidence.revision.freeze:
            with audit.blaming(freeze):
                before = Evidence(audit.opened, audit.at_freeze[evidence.revision.number], evidence.read)
                differing = keys_beyond_rounding(
                    *map(json.loads, (evidence.read(freeze.selection), selection_of(before)))
                )
            audit.require(not differing, freeze, "the evidence before it gives another selection")
    return "recomputed from the evidence before the freeze" if audit.at_freeze else "this run has no freeze"


def check_verdicts(audit: Audit) -> str:
    rounded = False
    for evidence in audit.recomputable:
        if (decided := evidence.revision.decision) and (decision := evidence.decision):
            with audit.blaming(decided):
                recomputed = decision_of(evidence, audit.tree_at(decision.ledger_size))
            unrecorded: Any = None if evidence.source else {"criteria": {"__all__": WORDING}, "positive": True}
            then, now = (each.model_dump(mode="json", exclude=unrecorded) for each in (decision, recomputed))
            audit.require_same(decided, "the decision", keys_beyond_rounding(then, now))
            rounded = then != now
    return "computed again from the recorded scores, and the same" + " but for some floats' last digits" * rounded
