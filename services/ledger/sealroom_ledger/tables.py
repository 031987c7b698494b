"""The ledger's own tables, as the migrations leave them."""

from pathlib import Path

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, String, Table

MIGRATIONS = Path(__file__).parent / "migrations"

_METADATA = MetaData()
ENTRIES = Table(
    "entries",
    _METADATA,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("signature", LargeBinary),
    Column("kind", String),
    Column("line", LargeBinary),
)
NODES = Table(
    "nodes",
    _METADATA,
    Column("level", Integer, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("hash", LargeBinary),
)
