"""Opening a role's database and bringing its schema up to date."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url

_MIGRATIONS = Path(__file__).parent / "migrations"


def open_database(home: Path, url: str | None = None, migrations: Sequence[Path] = ()) -> Engine:
    """`migrations` are folders of Alembic revisions for tables that only this role has."""
    address = make_url(url) if url else URL.create("sqlite", database=str(home / "store.sqlite"))
    engine = _sqlite_engine(address) if address.get_backend_name() == "sqlite" else create_engine(address)
    config = Config()
    config.set_main_option("path_separator", "newline")
    for option, folders in (
        ("script_location", [_MIGRATIONS]),
        ("version_locations", [_MIGRATIONS / "versions", *migrations]),
    ):
        config.set_main_option(option, "\n".join(map(str, folders)).replace("%", "%%"))
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "heads")
    return engine


def _sqlite_engine(address: URL) -> Engine:
    # One connection, which holds the file's lock for as long as the role runs. Threads queue for it in the pool.
    engine = create_engine(address, pool_size=1, max_overflow=0, pool_timeout=600)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # The driver would leave schema changes outside the transaction.
        # A rollback journal, because a write-ahead log's shared memory does not work on Lustre or GPFS.
        for pragma in (
            "locking_mode = EXCLUSIVE",
            "journal_mode = TRUNCATE",
            "synchronous = FULL",
            "page_size = 16384",
        ):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN EXCLUSIVE")

    return engine
