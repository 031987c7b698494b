"""The bodies of calls between roles."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, JsonValue, NonNegativeInt

from sealroom._base.encoding import Digest, Frozen, by_digest
from sealroom._base.errors import RefusedError
from sealroom._base.framing import LENGTH_BYTES
from sealroom.ledger.entries import Signed
from sealroom.ledger.events import CellId
from sealroom.ledger.policy import BATCH_BYTES

MAX_ARTIFACTS_PER_CALL = 500
MAX_CELLS_PER_CALL = 100
BATCH_SECONDS = 2.0
"""A role that is given several cells starts on no more of them after this long. The conductor asks for those again."""

Replicas = Annotated[tuple[Digest, ...], Field(max_length=16)]
"""One fit's orders, one for each replica."""


class CellRequest(Frozen):
    """The conductor names cells; the role looks up what they are in its own run of the plan."""

    ids: tuple[CellId, ...] = Field(min_length=1, max_length=MAX_CELLS_PER_CALL)


class Orders(Frozen):
    """For each fit that was released, in turn. A fit that an amendment has kept has none."""

    fits: tuple[Replicas, ...]


class FitRequest(Frozen):
    fits: tuple[Annotated[Replicas, Field(min_length=1)], ...] = Field(min_length=1, max_length=MAX_CELLS_PER_CALL)
    workers: int = Field(ge=1)
    """How many replicas may run side by side."""
    gpus: tuple[str, ...] = ()
    """The devices that are set aside for them."""


class StageRequest(Frozen):
    order: Digest
    ended: str | None = None
    """What to say if the fit's job, which has ended, left nothing."""


class Staged(Frozen):
    folder: Path | None
    """Where the fit waits for a job, within the trainer's home. None once the fit is in the ledger."""


class Append(Frozen):
    """Statements for the ledger, which takes none after one that it refuses, and small artifacts that they publish."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    statements: tuple[Signed, ...] = Field(min_length=1, max_length=4 * MAX_CELLS_PER_CALL)
    artifacts: tuple[bytes, ...] = Field(default=(), max_length=MAX_ARTIFACTS_PER_CALL)


class Question(Frozen):
    revision: NonNegativeInt
    fit: CellId
    round: NonNegativeInt
    query: JsonValue


class Wanted(Frozen):
    digests: tuple[Digest, ...] = Field(min_length=1, max_length=MAX_ARTIFACTS_PER_CALL)


class Held(Frozen):
    digests: tuple[Digest, ...]


def batches(artifacts: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Group small artifacts into calls of bounded size."""
    batch: list[bytes] = []
    size = 0
    for data in artifacts:
        if batch and (size + len(data) > BATCH_BYTES or len(batch) == MAX_ARTIFACTS_PER_CALL):
            yield batch
            batch, size = [], 0
        batch.append(data)
        size += len(data)
    if batch:
        yield batch


def unpack(body: bytes) -> dict[str, bytes]:
    artifacts: list[bytes] = []
    at = 0
    while at < len(body):
        start = at + LENGTH_BYTES
        at = start + int.from_bytes(body[at:start])
        if at > len(body):
            raise RefusedError("the last artifact is cut short")
        if len(artifacts) == MAX_ARTIFACTS_PER_CALL:
            raise RefusedError(f"one call carries at most {MAX_ARTIFACTS_PER_CALL} artifacts")
        artifacts.append(body[start:at])
    return by_digest(*artifacts)
