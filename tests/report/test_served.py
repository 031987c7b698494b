"""The auditors' pages, from `sealroom serve` and from a ledger whose run is under way."""

import json
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fastapi.testclient import TestClient
from harness import artifact, entries, events
from markupsafe import escape
from report.browsing import follow, rows, serving, text, to
from report.samples import NASTY

from sealroom._base.encoding import sha256
from sealroom.ledger.entries import Entry, Statement
from sealroom.ledger.events import AttemptFailed, Call, Isolated
from sealroom.report.activity import MAX_SETBACKS_SHOWN
from sealroom.report.sentences import PREDICATES
from sealroom.service.identity import Identity
from sealroom.service.settings import RoleSettings
from sealroom.service.store import Store
from sealroom_cli.run.folder import RunFolder
from sealroom_ledger.api.app import create_app
from sealroom_ledger.api.queries import LedgerQueries
from sealroom_ledger.api.schemas import KINDS
from sealroom_ledger.appender import Appender
from sealroom_ledger.storage import MIGRATIONS


@pytest.fixture(scope="module")
def link(toy_run, with_figures):
    with serving(toy_run, with_figures) as link:
        yield link


class Live:
    """A new ledger that is fed a finished run's statements."""

    def __init__(self, path, home, database_url=None):
        self.folder = RunFolder(path)
        identity = self.identity("ledger")
        settings = RoleSettings(home=home, public_keys=self.folder.public_keys, database_url=database_url)
        self.book = Appender(Store.open(identity, settings, [MIGRATIONS]), identity, home)
        self.client = TestClient(
            create_app(LedgerQueries(self.book), "token"),
            headers={"Authorization": "Bearer token", "Accept": "text/html"},
        )

    def identity(self, role):
        return Identity.load(role, self.folder.home(role), self.folder.public_keys)

    def say(self, role, *events, revision=0):
        sign = self.identity(role).sign_statement
        statements = [sign(Statement(role=role, caller=None, revision=revision, event=event)) for event in events]
        assert all(isinstance(outcome, int) for outcome in self.book.append(statements))

    def keep(self, data):
        self.book.store.put({sha256(data): data})
        return sha256(data)

    def run_until(self, kind):
        record = self.folder.stored
        for entry in map(Entry.model_validate_json, record.lines(record.checkpoint())):
            event = entry.statement.event
            self.book.store.put({digest: record.read(digest) for digest in event.published()})
            assert isinstance(self.book.append([entry])[0], int)
            if event.kind == kind:
                return


@pytest.fixture
def live(toy_run, tmp_path):
    return Live(toy_run, tmp_path)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request):
    return request.getfixturevalue("postgres")() if request.param == "postgresql" else None


def indices(page):
    return [int(text) for text in page.locator(".entries td:first-child").all_inner_texts()]


def test_the_link_opens_the_report_with_its_figures(page, link):
    page.goto(link)
    assert (page.inner_text("h1"), page.inner_text(".verdict .word")) == (NASTY, "GO")
    assert page.locator("#criteria tbody tr").count() == 2
    assert page.locator("#timeline tbody tr").count() == 5
    assert page.locator("figure").count() == 4
    assert text(page, ".banner").startswith("SNAPSHOT")


def test_paging_counts_misses_nothing_and_leads_back(page, link, toy_run):
    wanted = [entry["index"] for entry in entries(toy_run) if entry["statement"]["role"] == "generator"][::-1]
    page.goto(to(link, "/entries?role=generator&newest_first=true&limit=10"))
    pages = [indices(page)]
    while page.locator("[rel=next]").count():
        follow(page, "[rel=next]")
        pages.append(indices(page))
        assert text(page, ".count").startswith(f"{len(wanted)} of {len(entries(toy_run))} entries match.")
    assert len(pages) > 1
    assert [index for shown in pages for index in shown] == wanted
    for earlier in pages[-2::-1]:
        follow(page, "[rel=prev]")
        assert indices(page) == earlier
    assert page.locator("[rel=prev]").count() == 0
    follow(page, "text=Clear the search")
    assert indices(page) == [*range(50)]


def test_a_search_leads_to_an_entry_and_on_to_its_document_and_its_hashes(page, link):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(to(link, "/entries"))
    page.fill("[name=text]", "development/2")
    page.select_option("[name=kind]", "score")
    page.fill("[name=since]", "0001-01-01T00:00:01")
    follow(page, "button")
    assert len(indices(page)) == 1
    assert page.input_value("[name=since]") == "0001-01-01T00:00:01"
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    follow(page, ".entries a")
    assert text(page, ".explanation") == "The generator scored the weights of development/2/learner."
    assert '"id": "development/2/learner"' in page.inner_text("pre")
    follow(page, "dt:text-is('Report') + dd a")
    assert json.loads(page.inner_text("pre")) == {"exact": True}
    page.go_back()
    follow(page, "dt:text-is('Weights') + dd a")
    assert {"fit", "score", "authorization"} <= set(page.locator(".entries b").all_inner_texts())


def test_whatever_the_pages_show_can_be_searched_for(live, toy_run):
    live.run_until("decision")

    def found(**terms):
        return [entry["index"] for entry in live.client.get("/api/entries", params=terms).json()["entries"]]

    for entry in entries(toy_run):
        event = entry["statement"]["event"]
        for document in filter(None, map(event.get, ("manifest", "source", "authorization"))):
            for digest in re.findall("[0-9a-f]{64}", artifact(toy_run, document).decode())[:8]:
                assert entry["index"] in found(text=digest, limit=1000)
    charged = live.identity("oracle").sign_statement(
        Statement(role="oracle", caller=None, revision=0, event=Call(kind="refusal", route="", detail="cap 57344"))
    )
    (index,) = live.book.append([charged])
    assert found(text=" 57,344 ") == [index]
    assert len(found(text="5\N{NO-BREAK SPACE}labels")) == 4
    assert len(found(text="gave development/1/learner its data")) == 1
    second = live.client.get(f"/api/entries/{index}").json()["time"][:19]
    assert index in found(since=second, until=second, limit=1000)


def test_a_development_fit_leads_to_its_charges_the_freeze_and_the_pulse(page, link):
    page.goto(link)
    follow(page, "#fits >> text=development/1/learner")
    assert page.locator("#history b").all_inner_texts() == [
        *("protocol", "dataset", "release", "fit_start", "fit", "score"),
        *("freeze", "authorization", "witness", "pulse", "decision"),
    ]
    assert rows(page, "#charges")[0] == ["labels", "5 of 7", "", "5 (no cap)", "41 (no cap)"]
    assert "It was started 1 time." in text(page, "main > p")
    assert "So they were fixed before that pulse was opened" in text(page, "#order")
    weights = text(page, "main > dl code")
    follow(page, "#order >> text=The authorization")
    assert weights in page.inner_text("pre")
    page.goto(to(link, "/fits/pilot/0/asker/2"))
    assert rows(page, "#charges")[1][:2] == ["oracle_calls", "3 of 3"]
    assert page.locator("#history b").all_inner_texts().count("answer") == 2


def test_every_kind_of_entry_has_a_sentence_and_a_new_kind_is_still_shown(live, monkeypatch):
    assert PREDICATES.keys() == set(KINDS)
    live.run_until("decision")
    one_of_each = {entry["statement"]["event"]["kind"]: entry["index"] for entry in entries(live.folder.path)[::-1]}
    pages = {kind: live.client.get(f"/entries/{index}").raise_for_status().text for kind, index in one_of_each.items()}
    assert re.search(
        r"Trying to open a network socket</dt>\s*<dd>(blocked|ALLOWED) for the generator", pages["sandbox"]
    )
    monkeypatch.delitem(PREDICATES, "freeze")
    assert "The adjudicator recorded a freeze entry." in live.client.get(f"/entries/{one_of_each['freeze']}").text


def test_another_port_receives_nothing_that_opens_the_ledger(page, link):
    received = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(f"{self.path} {self.headers}")
            self.send_response_only(200)
            self.end_headers()

    page.goto(link)
    secrets = [link.partition("token=")[2], page.url.split("/")[3], page.context.cookies()[0]["value"]]
    assert secrets[0] not in page.url
    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        with page.expect_response(address := f"http://127.0.0.1:{neighbour.server_port}/"):
            page.evaluate("address => location.assign(address)", address)
        page.wait_for_url(address)
        neighbour.shutdown()
    assert received
    assert not [secret for secret in secrets if secret in "".join(received)]
    assert page.goto(link.partition("?")[0]).status == 401
    assert text(page, "h1") == "Open the link with the token"


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "field"), [("score", "report"), ("fit", "files")])
def test_evidence_that_does_not_match_the_ledger_is_named_beside_the_verdict(
    page, toy_run, with_figures, tmp_path, kind, field
):
    shutil.copytree(toy_run / "evidence", tmp_path / "evidence")
    digest = events(toy_run, kind)[0][field]
    file = tmp_path / "evidence" / "artifacts" / (digest if kind == "score" else digest["replies.json"])
    file.unlink()
    file.write_text("[]")
    with serving(tmp_path, with_figures) as link:
        page.goto(link)
    assert f"{file.name} does not match its hash" in text(page, "#verdict .alert")
    assert "does not depend" not in text(page, "main")


def test_a_search_term_stays_text(page, link):
    page.goto(to(link, "/entries"))
    page.fill("[name=text]", NASTY)
    with page.expect_navigation():
        page.click("button")
    assert page.input_value("[name=text]") == NASTY
    assert page.locator("img").count() == 0


def test_a_run_is_served_without_its_study(page, toy_run):
    with serving(toy_run, {"PYTHONPATH": ""}) as link:
        page.goto(link)
    assert page.inner_text(".verdict .word") == "GO"
    assert text(page, ".question") == "Recover a hidden slope"
    assert "Scores on confirmation data" in text(page, "#verdict #figure-1")
    assert rows(page, "#figure-2")[-1] == ["development/2/learner", "yes"]
    assert "not installed" in page.inner_text("#timeline")


def test_a_live_ledger_on_either_database_has_every_page(toy_run, tmp_path, database_url):
    live = Live(toy_run, tmp_path, database_url)
    empty = live.client.get("/")
    assert (empty.status_code, "data-next" in empty.text) == (409, True)
    live.run_until("fit_start")
    assert "Given data, but not finished: <a" in live.client.get("/").text
    live.run_until("freeze")
    assert "“Freeze”, with 1 of 4 steps done" in live.client.get("/").text
    assert "before development was closed" in live.client.get("/fits/development/1/learner").text
    assert "2 of " in live.client.get("/entries?kind=score&revision=0").text
    live.run_until("decision")
    assert "4 fits found the slope." in live.client.get("/next").text
    live.book.store.engine.dispose()


def test_a_role_that_got_out_of_its_sandbox_is_flagged(live):
    live.run_until("protocol")
    live.say("conductor", Isolated(mechanism="none", held={"trainer": {"read": False}}))
    report = live.client.get("/").text
    assert ">no sandbox<" in report
    assert "<b>trainer</b>" in report


def test_a_failed_attempt_is_shown_as_final(live):
    live.run_until("witness")
    live.say("confirmer", AttemptFailed(receipt=live.keep(b"{}"), reason="the pulse is not signed"))
    reply = live.client.get("/")
    assert "ended without a decision: the pulse is not signed" in reply.text
    assert "The run has ended." in reply.text


def test_refusals_are_all_counted_and_the_first_are_shown(live):
    live.run_until("protocol")
    live.say("oracle", *(Call(kind=kind, route=NASTY, detail=NASTY) for kind in ["failure"] + ["refusal"] * 1001))
    report = live.client.get("/").text
    assert "1,001 refused calls and 1 failed call." in report
    assert report.count("unknown → oracle") == MAX_SETBACKS_SHOWN
    for html in (report, live.client.get("/entries").text, live.client.get(f"/entries/{live.book.size - 1}").text):
        assert escape("<img src=x") in html
        assert "<img" not in html


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/entries?kind=<b>", 422, "kind: "),
        ("/entries?since=noon", 422, "since: "),
        ("/entries?since=0001-01-01T00:00%2B05:00", 422, "before the year 1"),
        ("/entries/9", 404, "no entry 9"),
        ("/entries/nine", 422, "index: "),
        ("/nowhere", 404, "Not found"),
        ("/api/decision", 404, "no decision yet"),
        ("/fits/pilot/0/asker", 409, "no protocol yet"),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(live, path, status, words):
    reply = live.client.get(path)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert words in reply.text


def test_the_server_starts_without_matplotlib():
    code = "import sys, sealroom_ledger.api.app; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
