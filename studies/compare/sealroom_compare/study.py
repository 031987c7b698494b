"""The study, as its entry point names it."""

from sealroom.author import Frozen, Study
from sealroom_compare.protocol import CompareProtocol

COMPARE = Study(
    summary="Does one method beat another, on your own training and evaluation scripts?",
    design="Each arm is trained by the author's own script, on several seeds, and scored on test data that the "
    "training never saw. A claim says how two arms compare. It is judged by where the interval for the lead lies.",
    terms={
        "lead": "how much better one arm's score is than the other's, over the seeds.",
        "interval": "the range of true leads that agree with the scores, given how they vary from seed to seed.",
        "margin": "the smallest lead that matters, fixed in advance.",
        "SUPPORTED": "every claim's interval lies wholly where the claim says.",
        "REFUTED": "some claim's interval lies wholly outside where the claim says.",
        "INCONCLUSIVE": "no claim is refuted, but these seeds do not settle them all.",
    },
    scored_on={"development": "validation", "confirmation": "test"},
    protocol=CompareProtocol,
    protocols={},
    project="sealroom_compare.project:project",
    check_inputs="sealroom_compare.data:check_inputs",
    plan="sealroom_compare.plan:plan",
    select="sealroom_compare.plan:select",
    decide="sealroom_compare.decide:decide",
    pass_rules="sealroom_compare.wording:pass_rules",
    figures="sealroom_compare.figures:figures",
    generate="sealroom_compare.data:generate",
    label="sealroom_compare.data:label",
    fit="sealroom_compare.fit:fit",
    score="sealroom_compare.score:score",
    checks={"dry_run": "sealroom_compare.score:dry_run", "test": "sealroom_compare.score:test"},
    trainer_view=Frozen,
)
