"""An entry is a role's signed statement, plus the place and time that the ledger gave it."""

from pydantic import AwareDatetime, Field, NonNegativeInt

from sealroom.canonical import Frozen
from sealroom.log.events import Event, Role
from sealroom.protocol import Name

# C2SP entry bundles give each entry a 16-bit length. The margin is for what the ledger adds.
MAX_ENTRY_BYTES = (1 << 16) - 1
MAX_STATEMENT_BYTES = MAX_ENTRY_BYTES - 512


class Statement(Frozen):
    """What `role` did when `caller` asked. Sending the same statement again adds no entry and no charge."""

    role: Role
    caller: Role | None
    """None when the caller could not be identified."""
    revision: NonNegativeInt
    """Counts protocol entries from 0. Plain calls belong to no revision and always say 0."""
    event: Event
    charges: dict[Name, NonNegativeInt] = Field(default_factory=dict)


class Signed(Frozen):
    statement: Statement
    signature: str = Field(pattern=r"^[0-9a-f]{128}$")
    """Ed25519, by the statement's role, over its canonical form."""


class Entry(Signed):
    """Its canonical form is one leaf of the Merkle tree."""

    index: NonNegativeInt
    time: AwareDatetime


class Page(Frozen):
    """Consecutive entries in canonical form, and a signed checkpoint of the tree that ends with the last of them."""

    entries: tuple[str, ...]
    checkpoint: str
    more: bool
