"""The names that a study's author needs, in one place. See docs/writing-a-study.md. This imports no torch."""

from sealroom.canonical import Frozen
from sealroom.cells import Check, Domain, Fit, Freeze, Stage
from sealroom.decision import Conclusion, Criterion
from sealroom.errors import InputError, JobError, RefusedError
from sealroom.evidence import Evidence
from sealroom.files import Files
from sealroom.jobs import (
    Answer,
    Checked,
    CheckJob,
    Dataset,
    FitJob,
    Fitted,
    GenerateJob,
    LabelJob,
    Labels,
    OracleJob,
    ScoreJob,
)
from sealroom.protocol import Protocol
from sealroom.study import Study

__all__ = [
    "Answer",
    "Check",
    "CheckJob",
    "Checked",
    "Conclusion",
    "Criterion",
    "Dataset",
    "Domain",
    "Evidence",
    "Files",
    "Fit",
    "FitJob",
    "Fitted",
    "Freeze",
    "Frozen",
    "GenerateJob",
    "InputError",
    "JobError",
    "LabelJob",
    "Labels",
    "OracleJob",
    "Protocol",
    "RefusedError",
    "ScoreJob",
    "Stage",
    "Study",
]
