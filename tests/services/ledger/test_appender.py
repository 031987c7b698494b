"""Admitting statements: one caller's fault is that caller's alone, and all that is admitted can be read."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from unittest.mock import Mock

import pytest
import rfc8785
from hypothesis import example, given
from hypothesis import strategies as st
from services.ledger.rig import DOCUMENT, RECEIPT, Rig

from sealroom._base.encoding import json_bytes, sha256
from sealroom._base.errors import EvidenceError
from sealroom.ledger.entries import Signed, Statement
from sealroom.ledger.events import CheckRun
from sealroom.ledger.reader import LogReader
from sealroom_ledger import appender as book_module
from sealroom_ledger.appender import PAGE_BYTES


def check(name, value):
    """A statement that may hold any JSON."""
    receipt = RECEIPT.model_copy(update={"runtime": {"value": value}})
    event = CheckRun(id=name, phase=None, report=sha256(DOCUMENT), files={}, receipt=receipt)
    return Statement(role="generator", caller="conductor", revision=0, event=event)


def signed_if_possible(rig, statement):
    try:
        return rig.roles["generator"].sign_statement(statement)
    except ValueError:
        return Signed(statement=statement, signature="0" * 128)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_whatever_a_statement_holds_its_batch_is_committed_and_can_be_read(tmp_path):
    rig, log = Rig(tmp_path), LogReader()
    rig.open()
    leaves = st.none() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=()))

    @given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4))
    @example(2**53)
    @example(1e20)  # Its canonical form reads back as an integer that has none.
    @example(float("nan"))
    @example("\ud800")
    @example({"\udfff": 0})
    @example("x" * 70_000)
    @example(nested(220))  # Deeper than a reader parses, but not than the model validates.
    def holds(value):
        odd = signed_if_possible(rig, check(f"check{appender.size}", value))
        size = appender.size
        before, outcome, after = appender.append([rig.call()], [odd], [rig.call()])
        assert (before, after) == (size, size + 1 if isinstance(outcome, EvidenceError) else size + 2)
        page = appender.page(log.tree.size)
        assert all(json_bytes(log.add(line.encode())) == line.encode() for line in page.entries)
        assert log.confirm(page.checkpoint).size == after + 1

    with rig.appender() as appender:
        holds()
    assert len(log.state.revisions[0].checks) > 20


def test_a_bad_body_is_a_4xx_for_its_sender_alone(rig):
    rig.open()
    template = rig.roles["generator"].sign_statement(check("odd", "HERE")).model_dump_json().encode()
    values = [b"9007199254740992", b"9" * 5000, b"NaN", b"1e999", b"1e20", rb'"\ud800"', rb'{"\ud800":0}', b'"\xff"']
    values += [b"[" * depth + b"]" * depth for depth in (220, 300, 20_000)]
    bodies = [template.replace(b'"HERE"', value) for value in values]
    bodies += [template.replace(b'"revision":0', b'"revision":%d' % 2**63), template.replace(b"value", rb"\ud800"), b""]
    with rig.running() as ledger, ThreadPoolExecutor(2 * len(bodies)) as threads:
        pairs = [
            (threads.submit(ledger.append, body, "generator"), threads.submit(ledger.append, rig.call("a NUL: \0")))
            for body in bodies
        ]
        statuses = [(bad.result().status_code // 100, good.result().status_code) for bad, good in pairs]
    assert statuses == [(4, 200)] * len(bodies)


def test_a_statement_sent_again_gets_its_first_index_and_no_second_charge(rig):
    size, answer = rig.open(), rig.answer(0, 0)
    with rig.appender() as appender:
        assert appender.append([answer], [answer]) == [size, size]
    with rig.appender() as appender:
        borrowed = rig.answer(0, 1).model_copy(update={"signature": answer.signature})
        again, forged = appender.append([answer], [borrowed])
        assert (again, str(forged), appender.size) == (size, "it is not signed by the oracle", size + 1)
        with appender.state() as state:
            assert state.revisions[0].charges == {"labels": 1}


def test_a_statement_is_encoded_once_and_a_common_artifact_is_looked_up_once(rig, monkeypatch):
    size, statements = rig.open(), [rig.roles["generator"].sign_statement(check(name, "text")) for name in "abc"]
    with rig.appender() as appender:
        monkeypatch.setattr(rfc8785, "dumps", dumps := Mock(wraps=rfc8785.dumps))
        monkeypatch.setattr(appender.store, "has", has := Mock(wraps=appender.store.has))
        assert appender.append(statements) == [size + 2]
    assert (sum(isinstance(call.args[0], dict) for call in dumps.call_args_list), has.call_count) == (3, 1)


def test_nothing_in_a_call_is_taken_after_a_statement_that_is_refused(rig):
    size = rig.open(total=1)
    with rig.appender() as appender:
        refusal, other = appender.append([rig.answer(0, 0), rig.answer(0, 1), rig.call("after")], [rig.call("other")])
        assert "past budgets.labels.total" in str(refusal)
        assert other == size + 1


def test_a_commit_that_fails_charges_nothing(rig, monkeypatch):
    size = rig.open(total=1)
    with rig.appender() as appender:
        with monkeypatch.context() as patch:
            patch.setattr(appender.storage, "commit", Mock(side_effect=OSError("No space left")))
            with pytest.raises(OSError, match="No space left"):
                appender.append([rig.answer(0, 0)])
        with appender.state() as state:
            assert (appender.size, state.revisions[0].charges) == (size, {})
        assert appender.append([rig.answer(0, 0)]) == [size]


def test_a_page_is_bounded_in_bytes_and_ends_with_its_own_checkpoint(rig):
    size, log = rig.open(), LogReader()
    with rig.appender() as appender:
        appender.append([rig.call("\1" * 4000) for _ in range(100)])
        pages = [appender.page(0)]
        while pages[-1].more:
            pages.append(appender.page(sum(len(page.entries) for page in pages)))
    for page in pages:
        assert sum(len(json_bytes(log.add(line.encode()))) for line in page.entries) <= PAGE_BYTES
        log.confirm(page.checkpoint)
    assert (len(pages), log.tree.size) == (3, size + 100)


def test_entries_stay_in_order_of_time_when_the_clock_is_set_back(tmp_path, monkeypatch):
    class Yesterday(datetime):
        @classmethod
        def now(cls, tz):
            return datetime.now(tz) - timedelta(days=1)

    rig = Rig(tmp_path)
    size = rig.open()
    monkeypatch.setattr(book_module, "datetime", Yesterday)
    with rig.appender() as appender:
        appender.append([rig.call()])
        earlier, later = appender.storage.entries([size - 1, size])
    assert earlier.time == later.time
