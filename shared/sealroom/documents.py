"""Artifacts that Sealroom itself writes and that entries point to."""

from pydantic import JsonValue

from sealroom.canonical import Frozen
from sealroom.cells import Phase
from sealroom.log.events import CellId, FileDigests
from sealroom.protocol import Access


class Manifest(Frozen):
    """A dataset's files, grouped by who may read them."""

    public: FileDigests
    oracle: FileDigests
    sealed: FileDigests
    summary: JsonValue

    @property
    def files(self) -> dict[str, str]:
        return self.public | self.oracle | self.sealed


class Order(Frozen):
    """All that the trainer learns about one fit. The domain's custodian writes it, so no caller can add to it."""

    id: CellId
    phase: Phase
    revision: int
    study: str
    view: dict[str, JsonValue]
    arm: str
    seed: str
    options: dict[str, JsonValue]
    access: Access
    files: FileDigests
    fingerprint: bool
