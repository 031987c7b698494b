"""An entry is a role's signed statement, plus the place and time that the ledger gave it."""

from datetime import datetime
from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AwareDatetime, Field, NonNegativeInt, StringConstraints, TypeAdapter

from sealroom._base.encoding import Frozen, is_none
from sealroom.ledger.events import Event, Role
from sealroom.ledger.receipts import Fingerprint
from sealroom.study.protocol import Name

# C2SP entry bundles give each entry a 16-bit length.
MAX_ENTRY_BYTES = (1 << 16) - 1

Signature = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{128}$")]
_TIME = TypeAdapter(datetime)


class Statement(Frozen):
    """What `role` did when `caller` asked. Sending the same statement again adds no entry and no charge."""

    role: Role
    caller: Role | None
    """None when the caller could not be identified."""
    revision: NonNegativeInt
    """Counts protocol entries from 0. Plain calls belong to no revision and always say 0."""
    event: Event
    charges: dict[Name, NonNegativeInt] = Field(default_factory=dict)
    fingerprint: Fingerprint | None = Field(default=None, exclude_if=is_none)
    """Of the role's own process, as it signs. Each statement may be its last."""


class Signed(Frozen):
    statement: Statement
    signature: Signature
    """Ed25519, by the statement's role, over its canonical form."""


class Entry(Signed):
    """A statement with the ledger's countersignature. Its JSON is one leaf of the Merkle tree."""

    index: NonNegativeInt
    time: AwareDatetime
    countersignature: Signature
    """Ed25519, by the ledger, over the rest. The tree's root shows that some entry has changed, and this which."""


def entry_line(statement: bytes, signature: str, index: int, time: datetime, ledger_key: Ed25519PrivateKey) -> bytes:
    """The canonical form of an entry, from that of its statement."""
    fields = index, signature.encode(), statement, _TIME.dump_json(time)
    rest = b'{"index":%d,"signature":"%b","statement":%b,"time":%b}' % fields
    return b'{"countersignature":"%b",%b' % (ledger_key.sign(rest).hex().encode(), rest[1:])


class Page(Frozen):
    """Consecutive entries in canonical form, and a signed checkpoint of the tree that ends with the last of them."""

    entries: tuple[str, ...]
    checkpoint: str
    more: bool
