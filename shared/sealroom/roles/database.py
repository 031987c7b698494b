"""Opening a role's database, SQLite or PostgreSQL, and bringing its schema up to date.

The role has one connection, which holds the database's lock for as long as the role runs. Threads queue for it.
"""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    QueuePool,
    column,
    create_engine,
    event,
    insert,
    inspect,
    make_url,
    select,
    table,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DatabaseError, OperationalError

from sealroom.errors import InputError, UnavailableError

SCRATCH_URL = "sqlite:///file:?uri=true"
"""A database in a file with no name, which vanishes with the process however it ends."""

_MIGRATIONS = Path(__file__).parent / "migrations"
_OWNER = table("owner", column("name"))
_LOCK_WAIT_SECONDS = 3  # A process that was just killed may take a moment to lose its lock.
_LOCK_KEY = int.from_bytes(b"sealroom")


def open_database(place: Path | str, owner: str, migrations: Sequence[Path] = ()) -> Engine:
    """Open the database at a URL, or the SQLite file in a role's home. It belongs to its first `owner` for good.

    `migrations` are folders of Alembic revisions for tables that only this role has.
    """
    engine = _engine(place)
    try:
        with engine.begin() as connection:
            first = connection.scalar(select(_OWNER)) if inspect(connection).has_table(_OWNER.name) else None
            if first not in (None, owner):
                raise InputError(f"it belongs to {first}, not to {owner}. Each role of each run needs its own.")
            _migrate(connection, migrations)
            if first is None:
                connection.execute(insert(_OWNER).values(name=owner))
    except (CommandError, DatabaseError, InputError) as error:
        engine.dispose()
        cause = str(error.orig if isinstance(error, DatabaseError) else error)
        if "database is locked" in cause or "lock timeout" in cause:
            cause = "another process is using it"
        raise InputError(f"cannot open the database {_shown(engine.url)}: {cause}") from error
    event.listen(engine, "handle_error", _report_outage)
    return engine


def _engine(place: Path | str) -> Engine:
    try:
        url = URL.create("sqlite", database=str(place / "store.sqlite")) if isinstance(place, Path) else make_url(place)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    pool: dict[str, Any] = {"poolclass": QueuePool, "pool_size": 1, "max_overflow": 0, "pool_timeout": 600}
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        engine = create_engine(url, connect_args={"timeout": _LOCK_WAIT_SECONDS, "check_same_thread": False}, **pool)
        event.listen(engine, "connect", _configure_sqlite)
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN EXCLUSIVE"))
        return engine
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        try:
            engine = create_engine(url.set(drivername="postgresql+psycopg"), **pool)
        except ImportError as error:
            raise InputError("PostgreSQL needs its driver: pip install 'sealroom[postgres]'") from error
        event.listen(engine, "connect", _configure_postgres)
        return engine
    raise InputError("SEALROOM_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # The driver would leave schema changes outside the transaction.
    # A rollback journal, because a write-ahead log's shared memory does not work on Lustre or GPFS.
    for pragma in ("locking_mode = EXCLUSIVE", "journal_mode = PERSIST", "synchronous = FULL"):
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgres(connection: Any, _: object) -> None:
    connection.execute(f"SET LOCAL lock_timeout = '{_LOCK_WAIT_SECONDS}s'")
    connection.execute(f"SELECT pg_advisory_lock({_LOCK_KEY})")
    # A server that is tuned for speed would otherwise acknowledge commits that are not yet on its disk.
    connection.execute("SET synchronous_commit = on")
    connection.commit()


def _migrate(connection: Connection, migrations: Sequence[Path]) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("path_separator", "newline")
    for option, folders in (
        ("script_location", [_MIGRATIONS]),
        ("version_locations", [_MIGRATIONS / "versions", *migrations]),
    ):
        config.set_main_option(option, "\n".join(map(str, folders)).replace("%", "%%"))
    command.upgrade(config, "heads")


def _report_outage(context: ExceptionContext) -> Exception | None:
    """A lost connection or a full disk may pass, so the caller should hear that asking again may work."""
    if isinstance(context.sqlalchemy_exception, OperationalError):
        return UnavailableError(f"its database failed: {context.original_exception}")
    return None


def _shown(url: URL) -> str:
    """A password can stand in the query too."""
    return url.set(query={}).render_as_string(hide_password=True)
