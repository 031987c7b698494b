"""Everything that can happen in a run. Events are small: they refer to artifacts by hash."""

import operator
import secrets
from collections.abc import Iterator
from typing import Annotated, ClassVar, Final, Literal

from pydantic import AwareDatetime, Field, NonNegativeInt, StringConstraints

from sealroom._base.encoding import Digest, Frozen, Text, is_none, json_bytes, sha256
from sealroom.ledger.receipts import Allocation, Receipt
from sealroom.study.outputs import NO_WEIGHTS, WEIGHTS_FILE, ReplayClass
from sealroom.study.plan import Domain, Phase
from sealroom.study.protocol import Budget, Name, RuntimePins, Standing

FORMAT: Final = 2
"""The version of the evidence that a new run writes."""


Role = Literal["conductor", "generator", "oracle", "trainer", "confirmer", "adjudicator", "ledger"]
FailingJob = Literal["generate", "check", "label", "fit", "score"]
Barrier = Literal[
    "read", "write", "processes", "network", "worker_read", "worker_sockets", "signals", "sockets", "generator_code"
]
CellId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_./-]{1,200}$")]
FileDigests = dict[Annotated[str, StringConstraints(min_length=1, max_length=255)], Digest]
CommitId = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


class BaseEvent(Frozen):
    def published(self) -> Iterator[str]:
        """The artifacts that auditors get along with this event. The ledger must hold them before it accepts it."""
        return iter(())

    def artifacts_by_keeper(self) -> Iterator[tuple[Role, str]]:
        """Every artifact that belongs in the run's record, with the role that holds it."""
        for digest in self.published():
            yield "ledger", digest


class KeepableEvent(BaseEvent):
    """An event whose result a later revision keeps if nothing that it rests on has changed."""

    key: Digest | None = Field(default=None, exclude_if=is_none)
    """The hash of all that it rests on: see `sealroom.evaluation.job_keys`."""
    kept_from: NonNegativeInt | None = Field(default=None, exclude_if=is_none)
    """The earlier revision whose result this is, if the work was not done again."""


class CellEvent(BaseEvent):
    """An event about one cell of the plan."""

    id: CellId
    phase: Phase | None
    receipt: Receipt | None = Field(default=None, exclude_if=is_none)
    """Labels and answers have one only in a run that takes fingerprints."""
    replay: ReplayClass | None = Field(default=None, exclude_if=is_none)
    """Where the job gives the same bits again. In format 1 only a fit says."""


class Opened(BaseEvent):
    """The first entry: the study, the run's standing and the roles' keys."""

    kind: Literal["opened"] = "opened"
    study: Name
    standing: Standing
    keys: dict[Role, Digest]
    """Raw Ed25519 public keys, in hex."""
    version: str
    format: Literal[1, 2] = Field(default=1, exclude_if=lambda number: number == 1)


class Amends(Frozen):
    """How a revision differs from its parent, in the author's word. `Revision.after_results` is never looser."""

    parent: Digest
    reason: Text
    difference: Digest
    after_results: bool


class Registered(BaseEvent):
    """A protocol is put on record. This starts a revision, to which every event belongs until the next one."""

    kind: Literal["protocol"] = "protocol"
    protocol: Digest
    budgets: dict[Name, Budget]
    inputs: FileDigests = Field(default_factory=dict)
    """Not published with the entry: evidence may hold them by hash only."""
    settings: tuple[Text, ...] = ()
    runtime_pins: RuntimePins = Field(default_factory=dict)
    code: Digest | None = None
    """What a canonical run fixes: see `sealroom.evaluation.provenance.code`."""
    amends: Amends | None = None
    source: Digest | None = Field(default=None, exclude_if=is_none)
    """The study's code: see `sealroom.study.source`. A revision of format 1 has none."""

    def published(self) -> Iterator[str]:
        yield self.protocol
        yield from filter(None, (self.code, self.source))
        if self.amends:
            yield self.amends.difference


class Started(BaseEvent):
    """`run` began or resumed, for the record or under Slurm, or a fit got a Slurm job of its own."""

    kind: Literal["start"] = "start"
    allocation: Allocation


class Committed(BaseEvent):
    """A commit that equalled origin/main: the one that activates the pilot, or the one that holds the authorization."""

    kind: Literal["commit"] = "commit"
    subject: Literal["pilot", "authorization"]
    commit: CommitId
    proof: Digest

    def published(self) -> Iterator[str]:
        yield self.proof


class Halted(BaseEvent):
    """The revision ends without a decision. After a change of code, no work of it can be relied on."""

    kind: Literal["halt"] = "halt"
    cause: Literal["a change of code while jobs ran", "the operator"]
    reason: Text


class Isolated(BaseEvent):
    """One start of the services: what each role's self-test tried in its sandbox, and whether it was stopped."""

    kind: Literal["sandbox"] = "sandbox"
    mechanism: Text
    held: dict[Role, dict[Barrier, bool]]
    nonce: Text = Field(default_factory=lambda: secrets.token_hex(8))


class Generated(CellEvent, KeepableEvent):
    kind: Literal["dataset"] = "dataset"
    domain: Domain
    manifest: Digest
    payload_sha256: Digest
    receipt: Receipt

    def published(self) -> Iterator[str]:
        yield self.manifest


class CheckRun(CellEvent, KeepableEvent):
    kind: Literal["check"] = "check"
    report: Digest
    files: FileDigests
    receipt: Receipt

    def published(self) -> Iterator[str]:
        yield self.report
        yield from self.files.values()


class Released(CellEvent, KeepableEvent):
    """A custodian has let one fit have its data. The order lists all that the fit will see."""

    kind: Literal["release"] = "release"
    domain: Domain
    arm: Name
    oracle: bool
    order: Digest
    may_fail: bool = Field(default=False, exclude_if=operator.not_)

    def published(self) -> Iterator[str]:
        yield self.order


class Answered(CellEvent):
    """One round between a fit and the oracle. The oracle keeps the query and the reply."""

    kind: Literal["answer"] = "answer"
    round: NonNegativeInt
    query: Digest
    reply: Digest

    def artifacts_by_keeper(self) -> Iterator[tuple[Role, str]]:
        yield "oracle", self.query
        yield "oracle", self.reply


class FitStarted(CellEvent):
    """The trainer is about to start a fit. One that is killed and started again has two of these."""

    kind: Literal["fit_start"] = "fit_start"
    nonce: Text = Field(default_factory=lambda: secrets.token_hex(8))


class JobFailed(CellEvent):
    """Study code raised, or its worker died. The details are in the job's log, since they may quote private data."""

    kind: Literal["job_failure"] = "job_failure"
    job: FailingJob
    cause: Text
    final: bool = False
    """Whether this is the outcome of a fit that the plan allows to fail. Any other job is tried again."""
    nonce: Text = Field(default_factory=lambda: secrets.token_hex(8))


class FitFinished(CellEvent):
    """A fit has produced its weights. The trainer keeps the files."""

    kind: Literal["fit"] = "fit"
    order: Digest
    files: FileDigests
    measurements: Digest
    replay: ReplayClass
    receipt: Receipt
    stock_operators: tuple[Text, ...] = Field(default=(), exclude_if=operator.not_)
    """The PyTorch operators that it used and that portable arithmetic does not cover."""
    curves: Digest | None = Field(default=None, exclude_if=is_none)
    """What it reported with `job.log`."""
    live_replicas: tuple[int, ...] = ()
    """Process IDs of finished replicas that were alive from before this fit started until after it ended."""

    @property
    def weights(self) -> str:
        """The hash of what it trained: its weights file, or if that is empty its other file, or the list of several."""
        others = {name: digest for name, digest in self.files.items() if name != WEIGHTS_FILE}
        if self.files[WEIGHTS_FILE] != NO_WEIGHTS or not others:
            return self.files[WEIGHTS_FILE]
        return sha256(json_bytes(others)) if len(others) > 1 else others.popitem()[1]

    def published(self) -> Iterator[str]:
        yield from filter(None, (self.measurements, self.curves))

    def artifacts_by_keeper(self) -> Iterator[tuple[Role, str]]:
        yield from super().artifacts_by_keeper()
        for digest in self.files.values():
            yield "trainer", digest


class Scored(CellEvent, KeepableEvent):
    kind: Literal["score"] = "score"
    weights: Digest
    report: Digest
    receipt: Receipt

    def published(self) -> Iterator[str]:
        yield self.report


class DevelopmentFrozen(KeepableEvent):
    """Development is closed. If this is kept, so is the pulse that followed it."""

    kind: Literal["freeze"] = "freeze"
    selection: Digest
    holdout: bool = Field(default=False, exclude_if=operator.not_)
    """Whether a fixed test set follows, and no pulse."""

    def published(self) -> Iterator[str]:
        yield self.selection


class Authorized(BaseEvent):
    kind: Literal["authorization"] = "authorization"
    authorization: Digest
    pulse_uri: Text

    def published(self) -> Iterator[str]:
        yield self.authorization


class PubliclyLogged(BaseEvent):
    """A public log held the statement by `time`, according to `roots`. An auditor brings roots of their own."""

    statement: Digest
    bundle: Digest
    roots: Digest
    time: AwareDatetime

    def published(self) -> Iterator[str]:
        yield from (self.statement, self.bundle, self.roots)


class Timestamped(PubliclyLogged):
    """The statement is a canonical revision's registration. No work of that revision comes before this."""

    kind: Literal["timestamp"] = "timestamp"


class Witnessed(PubliclyLogged):
    """The statement is about the authorization."""

    kind: Literal["witness"] = "witness"


class AttemptFailed(BaseEvent):
    """The beacon's evidence did not hold. Nothing follows: no other pulse, no decision, no amendment."""

    kind: Literal["failed_attempt"] = "failed_attempt"
    cause: ClassVar = "a failure receipt"
    receipt: Digest
    reason: Text

    def published(self) -> Iterator[str]:
        yield self.receipt


class PulseOpened(BaseEvent):
    kind: Literal["pulse"] = "pulse"
    evidence: Digest
    commitments: tuple[Digest, ...]

    def published(self) -> Iterator[str]:
        yield self.evidence


class OwnerAsked(BaseEvent):
    """What the test set's owner is to score. No work follows this. See `sealroom.evaluation.owner`."""

    kind: Literal["owner_request"] = "owner_request"
    request: Digest

    def published(self) -> Iterator[str]:
        yield self.request


class OwnerReplied(BaseEvent):
    """The owner's signed scores. They stand for the scores and checks of the confirmation domains."""

    kind: Literal["owner_reply"] = "owner_reply"
    reply: Digest

    def published(self) -> Iterator[str]:
        yield self.reply


class Decided(BaseEvent):
    kind: Literal["decision"] = "decision"
    decision: Digest
    verdict: Text

    def published(self) -> Iterator[str]:
        yield self.decision


class Call(BaseEvent):
    """A call that moved the study no further: artifacts changed hands, or it was repeated, refused or failed."""

    kind: Literal["transfer", "repeat", "refusal", "failure"]
    route: Text
    detail: Text = ""
    artifacts: tuple[Digest, ...] = ()
    nonce: Text = Field(default_factory=lambda: secrets.token_hex(8))
    """Keeps two like calls apart, since the ledger holds one entry for each distinct statement."""


Event = Annotated[
    Opened
    | Registered
    | Timestamped
    | Started
    | Committed
    | Halted
    | Isolated
    | Generated
    | CheckRun
    | Released
    | Answered
    | FitStarted
    | JobFailed
    | FitFinished
    | Scored
    | DevelopmentFrozen
    | Authorized
    | Witnessed
    | AttemptFailed
    | PulseOpened
    | OwnerAsked
    | OwnerReplied
    | Decided
    | Call,
    Field(discriminator="kind"),
]
