"""The promotion checks as criteria. Promotion also takes people's judgement of the transcripts, so none is given."""

from collections.abc import Iterator, Sequence

from sealroom.decision import Conclusion, Criterion
from sealroom.evidence import Evidence
from sealroom.protocol import Standing
from sealroom_sidecar.documents import Score, Transcripts
from sealroom_sidecar.plan import FIT, transcript_checks
from sealroom_sidecar.protocol import SidecarProtocol, Thresholds


def decide(protocol: SidecarProtocol, evidence: Evidence) -> Conclusion:
    score = Score.model_validate(evidence.report(FIT))
    transcripts = [Transcripts.model_validate(evidence.report(check)) for check in transcript_checks(evidence)]
    return conclude(protocol, score, transcripts, evidence.standing)


def conclude(
    protocol: SidecarProtocol, score: Score, transcripts: Sequence[Transcripts], standing: Standing
) -> Conclusion:
    checks = [*_measured(protocol.thresholds, score), *_recorded(protocol, score, transcripts)]
    # The study's `bar_to_standing` keeps a run without a verified GO from being canonical, and `verify` rechecks it.
    admitted = Criterion(
        name="standing",
        passed=standing == "canonical",
        value=standing,
        threshold="canonical",
        comparison="==",
        description="Only a run that was given a verified GO from a canonical ACW run can be canonical",
    )
    failed = [check.name for check in checks if not check.passed]
    outcome = f"The sidecar failed {', '.join(failed)}." if failed else "The sidecar passed every automatic check."
    if not admitted.passed:
        outcome += f" This {standing} run can never promote it: that takes a canonical run with a verified ACW GO."
    elif not failed:
        outcome += " Promotion now rests on people's judgement of the transcripts, which this software does not make."
    return Conclusion(
        verdict="AWAITING_JUDGEMENT" if admitted.passed and not failed else "NOT_PROMOTED",
        explanation=outcome,
        criteria=(*checks, admitted),
        results=score.model_dump(mode="json", exclude={"base_after_fit"}),
    )


def _measured(limits: Thresholds, score: Score) -> Iterator[Criterion]:
    for name, value, floor, description in (
        (
            "source_deleted_update",
            min(at.accuracy for at in score.depths),
            limits.min_update_accuracy,
            "Right answers from the packet alone, at the worst held-out depth",
        ),
        (
            "late_query_recoding",
            min(at.recoded_accuracy for at in score.depths),
            limits.min_recoded_accuracy,
            "The same, in an answer code that first appears in the question",
        ),
        ("donor_swap", score.follows_donor, limits.min_donor_accuracy, "Answers that follow another history's packet"),
    ):
        yield Criterion(name=name, passed=value >= floor, value=value, threshold=floor, description=description)
    for name, value, cap, description in (
        (
            "language_preserved",
            score.language_loss_with_packet - score.language_loss,
            limits.max_language_loss_increase,
            "Extra nats for each token of ordinary text while a packet is switched on",
        ),
        (
            "cached_pass_agrees",
            score.shortcut_error,
            limits.max_shortcut_error,
            "The largest difference in an answer's logit between the cached pass and the whole model",
        ),
    ):
        yield Criterion(
            name=name, passed=value <= cap, value=value, threshold=cap, comparison="<=", description=description
        )


def _recorded(protocol: SidecarProtocol, score: Score, transcripts: Sequence[Transcripts]) -> Iterator[Criterion]:
    unchanged = all(base == score.base for base in (score.base_after_fit, *(made.base for made in transcripts)))
    yield Criterion(
        name="base_unchanged",
        passed=unchanged,
        value=unchanged,
        threshold=True,
        comparison="==",
        description="The base's files and tensors after the fit are those of each later fresh load",
    )
    saved, wanted = sum(len(made.conversations) for made in transcripts), protocol.transcripts.count
    yield Criterion(
        name="transcripts_saved",
        passed=saved >= wanted,
        value=saved,
        threshold=wanted,
        description="Conversations drawn after the freeze. They are saved for people to judge, and not judged here",
    )
