"""What the database itself guarantees, and what keeps a ledger from forking."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import psycopg
import pytest
from harness import wait_until
from services.ledger.rig import Rig
from sqlalchemy.exc import DatabaseError

from sealroom._base.encoding import by_digest
from sealroom._base.errors import EvidenceError, InputError, UnavailableError
from sealroom.ledger.reader import LogReader
from sealroom.service.database import open_database
from sealroom.service.ledger_client import LedgerFollower
from sealroom.service.store import Store
from sealroom_ledger.storage import Storage

COLUMNS = {"entries": "line", "nodes": "hash", "labels": "label", "artifacts": "data", "owner": "name"}


def read_all(appender):
    """Every entry, checked as an auditor would check it."""
    log, more = LogReader(), True
    while more:
        page = appender.page(log.tree.size)
        for line in page.entries:
            log.add(line.encode())
        log.confirm(page.checkpoint)
        more = page.more
    return log


def back_up(rig, request):
    """Copy the database as it is now. Gives the function that puts the copy in its place."""
    if url := rig.settings.database_url:
        copy = request.getfixturevalue("postgres")(like=url)
        return lambda: setattr(rig.settings, "database_url", copy)
    copy = shutil.copy(rig.home / "store.sqlite", rig.home.parent / f"backup-{len([*rig.home.parent.iterdir()])}")
    return lambda: shutil.copy(copy, rig.home / "store.sqlite")


def test_the_database_refuses_every_way_of_changing_a_row(rig):
    size = rig.open()
    changes = [f"UPDATE {table} SET {column} = {column}" for table, column in COLUMNS.items()]
    changes += [f"DELETE FROM {table}" for table in COLUMNS]
    changes.append(
        "INSERT INTO nodes SELECT * FROM nodes WHERE TRUE ON CONFLICT (level, position) DO UPDATE SET hash = ''"
    )
    if rig.settings.database_url:
        changes += [f"TRUNCATE {table}" for table in COLUMNS]
        changes.append("DO $$ BEGIN SET LOCAL session_replication_role = replica; DELETE FROM entries; END $$")
    else:
        changes += [f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}" for table in COLUMNS]
        changes += [
            "REPLACE INTO entries SELECT 99, signature, facet, line FROM entries LIMIT 1",
            "REPLACE INTO entries SELECT position, x'00', facet, line FROM entries LIMIT 1",
            "REPLACE INTO artifacts (rowid, digest, shareable, data) VALUES (1, 'new', 1, x'00')",
        ]
    with rig.appender() as appender:
        for change in changes:
            with pytest.raises(DatabaseError, match="append-only"), appender.store.engine.begin() as connection:
                connection.exec_driver_sql(change)
        assert read_all(appender).tree.size == size


def test_a_store_takes_more_artifacts_than_a_statement_takes_parameters(tmp_path):
    store = Store(open_database(tmp_path, "me"), tmp_path)
    with store.engine.connect() as connection:
        connection.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)  # As in SQLite before 3.32.
    blobs = by_digest(*(n.to_bytes(2) for n in range(1205)))
    store.put(blobs)
    store.put(dict([*blobs.items()][:1200]), shareable=True)
    store.put(blobs)
    assert [store.find(digest, shareable=True) for digest in blobs] == [*blobs.values()][:1200] + [None] * 5


def test_a_large_artifact_is_a_file_also_if_an_earlier_version_kept_it_in_a_row(tmp_path):
    (old, earlier), (new, later) = by_digest(b"1" * 2_000_000, b"2" * 2_000_000).items()
    engine = open_database(tmp_path, "me")
    with engine.begin() as connection:
        connection.exec_driver_sql("INSERT INTO artifacts VALUES (?, 0, ?)", (old, earlier))
    store = Store(engine, tmp_path)
    store.put({new: later})
    assert [store.blob(digest).read_bytes() for digest in (old, new)] == [earlier, later]
    assert store.find(new, shareable=True) is None
    store.blob(new).unlink()
    with pytest.raises(EvidenceError, match=f"{tmp_path}/files/{new} is missing"):
        store.blob(new)
    store.files.path(old).write_bytes(b"changed")
    with pytest.raises(EvidenceError, match="does not match its hash"):
        store.blob(old)


def test_postgresql_soon_frees_the_lock_of_a_machine_that_has_died(postgres):
    engine = open_database(postgres(), "me")
    with engine.connect() as connection:
        settings = (f"SHOW tcp_keepalives_{name}" for name in ("idle", "interval", "count"))
        idle, interval, probes = (int(connection.exec_driver_sql(setting).scalar()) for setting in settings)
    engine.dispose()
    assert 0 < idle + interval * probes <= 60


@pytest.mark.slow
def test_fifty_clients_meet_no_error_leave_no_gap_and_spend_exactly_the_budget(rig):
    first = rig.open(fits=50, total=300)

    def client(fit):
        replies = []
        while not replies or replies[-1].status_code == 200:
            replies.append(ledger.append(rig.answer(fit, len(replies))))
        return replies

    with rig.running() as ledger, ThreadPoolExecutor(50) as threads:
        clients = list(threads.map(client, range(50)))
        assert not [file for file in rig.home.iterdir() if file.name.endswith(("-shm", "-wal"))]
    for *_, last in clients:
        assert (last.status_code, "past budgets.labels.total = 300" in last.text) == (409, True)
    assert len({reply.json() for replies in clients for reply in replies[:-1]}) == 300
    with rig.appender() as appender:
        log = read_all(appender)
    assert log.state.revisions[0].charges == {"labels": 300}
    assert log.tree.size == first + 300 + 50  # Each client's refusal is an entry too.


@pytest.mark.slow
def test_every_acknowledged_entry_survives_kill_9(rig):
    rig.open(fits=8)
    acknowledged = {}

    def client(fit):
        with pytest.raises(httpx.TransportError):  # noqa: PT012
            for turn in count():  # After a restart it asks everything again, as a resumed fit does.
                signed = rig.answer(fit, turn)
                index = ledger.append(signed).raise_for_status().json()
                assert acknowledged.setdefault(signed.signature, index) == index

    for enough in (40, 100):
        with rig.running() as ledger, ThreadPoolExecutor(8) as threads:
            clients = [threads.submit(client, fit) for fit in range(8)]
            wait_until(lambda: len(acknowledged) > enough or any(c.done() for c in clients))  # noqa: B023
            ledger.process.kill()
        assert [done.result() for done in clients] == [None] * 8
        with rig.appender() as appender:
            assert [e.signature for e in appender.storage.entries(acknowledged.values())] == list(acknowledged)
            charged = read_all(appender).state.revisions[0].charges["labels"]
        assert enough < len(acknowledged) <= charged <= len(acknowledged) + 8


def test_a_restart_reads_only_the_entries_after_its_snapshot(tmp_path, monkeypatch):
    def restart():
        read.clear()
        with rig.appender() as appender, appender.state() as state:
            assert state == expected
        return len(read)

    def noting(storage, positions):
        return lines(storage, (read.append(position) or position for position in positions))

    rig, read, lines = Rig(tmp_path), [], Storage.lines
    monkeypatch.setattr("sealroom_ledger.snapshot.MIN_ENTRIES_BETWEEN", 50)
    size = rig.open()
    with rig.appender() as appender:
        appender.append([rig.answer(0, turn) for turn in range(60)])
        appender.append([rig.answer(0, turn) for turn in range(60, 70)])
        expected = read_all(appender).state
    monkeypatch.setattr(Storage, "lines", noting)
    assert restart() == 10 + 1  # The last is read again for its time.
    saved = (file := rig.home / "snapshot").read_bytes()
    for damaged in saved[:-1], saved.replace(b"labels", b"lapels"), b"\xff" * 50, b"":
        file.write_bytes(damaged)
        assert restart() == size + 70 + 1


@pytest.mark.slow
def test_a_second_writer_is_turned_away(rig):
    size = rig.open()
    with rig.appender() as appender:
        with pytest.raises(InputError, match="another process is using it"), rig.appender():
            pass
        assert appender.append([rig.call()]) == [size]


def test_a_ledger_that_lost_its_lock_goes_on_after_the_other_writers_entries(postgres, tmp_path):
    rig = Rig(tmp_path, postgres())
    size = rig.open()
    with rig.appender() as first:
        with psycopg.connect(rig.settings.database_url) as admin:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            admin.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
        with rig.appender() as second:
            assert second.append([rig.answer(0, 0)]) == [size]
        statement = rig.call()
        with pytest.raises(UnavailableError, match="its database failed"):
            first.append([statement])
        with pytest.raises(EvidenceError, match="changed behind the ledger's back"):
            first.append([statement])
        assert first.append([statement]) == [size + 1]
        assert read_all(first).state.revisions[0].charges == {"labels": 1}


def test_a_restored_older_database_is_refused_even_once_it_has_grown(rig, request):
    size = rig.open()
    restore_older = back_up(rig, request)
    with rig.appender() as appender:  # A fork, for which no checkpoint is signed.
        appender.append([rig.call("one"), rig.call("two")])
    restore_fork = back_up(rig, request)
    restore_older()
    restore_older = back_up(rig, request)
    with rig.appender() as appender:
        appender.append([rig.call("three")])
        appender.checkpoint()

    restore_fork()
    with pytest.raises(EvidenceError, match=f"signed {size + 1} entries .* holds other ones"), rig.appender():
        pass
    restore_older()
    with rig.running() as ledger:
        assert ledger.process.wait(60) == 1
        assert f"holds only {size}. Going on would fork the history" in ledger.log.read_text()
        assert "Traceback" not in ledger.log.read_text()


def test_a_follower_notices_a_ledger_that_was_restored_along_with_its_memory(tmp_path):
    rig = Rig(tmp_path)
    rig.open()
    backup = shutil.copytree(rig.home, tmp_path / "backup")
    with rig.appender() as appender:
        appender.append([rig.call("seen")])
        seen = read_all(appender)
    shutil.rmtree(rig.home)
    backup.rename(rig.home)
    with rig.running() as ledger:
        follower = LedgerFollower(ledger.peer("adjudicator"), read=None, log=seen)
        for _ in ("shorter", "as long", "longer"):
            with pytest.raises(EvidenceError, match="no longer extends what it showed before"):
                follower.catch_up()
            ledger.append(rig.call("instead")).raise_for_status()


def test_a_database_serves_one_role_of_one_run(rig, tmp_path):
    rig.open()
    for stranger in rig.roles["trainer"], Rig(tmp_path / "another run").roles["ledger"]:
        with pytest.raises(InputError, match=f"belongs to the ledger with the key {rig.keys['ledger'][:16]}"):
            Store.open(stranger, rig.settings)


@pytest.mark.parametrize(
    "url", ["hunter2", "mysql://me:hunter2@host/db", "sqlite://", "postgresql://me:hunter2@host:port"]
)
def test_a_bad_url_is_explained_and_not_repeated(url):
    with pytest.raises(InputError, match="must be postgresql://") as refusal:
        open_database(url, "me")
    assert "hunter2" not in str(refusal.value)


def test_a_wrong_password_is_explained_and_not_repeated(postgres):
    with pytest.raises(InputError, match="password authentication failed") as refusal:
        open_database(postgres().replace("sealroom:", "sealroom:hunter2"), "me")
    assert "hunter2" not in str(refusal.value)
