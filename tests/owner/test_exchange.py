"""A researcher and the owner of a test set, who exchange one request and one reply."""

import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from audit.forgery import Forgery
from harness import COMMAND, entries, sealroom
from hypothesis import given
from hypothesis import strategies as st
from project import Project
from sandbox.imitate import mounts_that_show
from sandbox.machines import imitating, require_sandbox
from studies.compare.conftest import numpy_comparison

from sealroom._base.errors import EvidenceError
from sealroom.audit.bundle import open_evidence
from sealroom.audit.context import Audit
from sealroom.audit.verify import WITHOUT_STUDY, verify
from sealroom.evaluation.owner import released

slow = pytest.mark.slow

SCORE = """
def score(job):
    table = np.loadtxt(job.data.path(job.protocol.test_owner.test.file) / "points.csv", delimiter=",")
    print("the first row is", table[0, 0])
    try:
        Path(KEY).read_bytes()
        reads_key = 1
    except OSError:
        reads_key = 0
    return {
        "accuracy": closeness(job.fit.weights["slope"] * table[:, 0] - table[:, 1]),
        "reads_key": reads_key,
        "reads_public": "x.npy" in job.data,
        "sealed_rows": len(job.data.load("test_x.npy")),
        "text": str(table[0, 0]),
        "undeclared": table[0, 0],
    }
"""
METRICS = ["accuracy", "reads_key", "reads_public", "sealed_rows", "text"]
FIRST_CELL = "0.7371937"


class Exchange(Project):
    """The plain study, which trains on a holdout's public files after the freeze, and an owner beside it."""

    def __init__(self, root, like=None):
        super().__init__(root, like)
        self.home = root / "owner"

    def owner(self, *arguments, expect=0):
        """The owner has not installed the study."""
        variables = {"XDG_DATA_HOME": str(self.home / "share"), "PYTHONPATH": "", "COLUMNS": "500"}
        return sealroom(*arguments, expect=expect, cwd=self.home, env=variables)

    def score(self, *options, request="../run/request.zip", data="points", expect=0):
        return self.owner("score", request, "--input", data, *options, expect=expect)

    def reply(self, name="reply.json"):
        return json.loads((self.home / name).read_text())

    def ask(self):
        (self.home / "points").mkdir(parents=True)
        (self.home / "points" / "points.csv").write_text(f"{FIRST_CELL},2.25\n0.5,1.55\n0.1,0.33\n")
        seal = self.owner("seal", "points").stdout
        (self.root / "owner.txt").write_text(seal)
        self.edit("protocol.toml", "rows = 40\n", f"rows = 40\n[test_owner]\ntest = {seal}metrics = {METRICS}\n")
        self.edit("__init__.py", "Stage, Study", "Stage, Study, holdout")
        self.edit("__init__.py", "in evidence.confirmation_domains]", "in [holdout()]]")
        self.edit("__init__.py", "if protocol.confirmation:", "if protocol.test_owner:")
        self.edit("__init__.py", 'str(seed)), arm="line")', 'str(seed)), arm="line", scored=False)')
        self.edit("__init__.py", "development(protocol) + confirming", "confirming")
        model, key = self.code / "slopes" / "model.py", self.home / "share" / "sealroom" / "owner" / "key"
        fitting = model.read_text().partition("def score")[0]
        model.write_text(f"from pathlib import Path\nKEY = {str(key)!r}\n{fitting}{SCORE}")
        return self.run(expect=75)


@pytest.fixture
def answered(made_once, tmp_path):
    """A run that waits for its owner, who has written a reply."""

    def make(folder):
        exchange = Exchange(folder)
        (folder / "paused.txt").write_text(exchange.ask().stderr)
        (folder / "scored.txt").write_text(exchange.score("--bundled-code").stdout)

    require_sandbox()
    return Exchange(tmp_path, like=made_once("a request and its reply", make))


@pytest.fixture
def decided(made_once, answered, tmp_path):
    def make(folder):
        Exchange(folder, like=answered.root).run("--carry", "owner/reply.json")

    return Exchange(tmp_path / "decided", like=made_once("a run that its owner scored", make))


def verify_without_study(path):
    with open_evidence(path) as stored:
        verify(Audit(stored), verifications=WITHOUT_STUDY)


@given(st.floats() | st.integers() | st.text() | st.lists(st.floats()) | st.none())
def test_only_short_numbers_are_released(value):
    if (number := released(value)) is None:
        assert not (isinstance(value, int | float) and abs(value) < 1e12)
    else:
        assert number == float(f"{number:.4e}")
        assert number == 0 or 1e-12 <= abs(number) <= 1e12
        assert math.isclose(number, value, rel_tol=6e-5, abs_tol=1e-12)


def test_a_seal_is_one_salted_value_that_stays_the_same(tmp_path):
    (tmp_path / "my test.csv").write_text("1,2\n")

    def seal(user):
        done = sealroom("seal", "my test.csv", cwd=tmp_path, env={"XDG_DATA_HOME": str(tmp_path / user)})
        return tomllib.loads(f"test = {done.stdout}")["test"]

    first = seal("one")
    assert first.keys() == {"owner", "commitment", "name"}
    assert first["name"] == "my_test.csv"
    assert seal("one") == first
    assert seal("two")["commitment"] != first["commitment"]
    assert (tmp_path / "one" / "sealroom" / "owner").stat().st_mode & 0o077 == 0


@slow
def test_only_the_declared_numbers_come_back(answered):
    assert "--carry reply.json" in (answered.root / "paused.txt").read_text()
    shown = (answered.root / "scored.txt").read_text()
    assert f"Will be released: {', '.join(METRICS)}" in shown
    assert f"the first row is {FIRST_CELL}" in shown
    statement = answered.reply()["statement"]
    assert statement.keys() == {"request", "commitment", "answered", "scores"}
    assert statement["answered"] == 1
    ((accuracy, *others),) = statement["scores"]
    assert 0.9 < accuracy < 1
    assert accuracy == round(accuracy, 5)
    assert others == [0, 0, 40, None]


@slow
def test_the_verdict_rests_on_the_owner_and_every_reader_is_told(decided):
    status = decided.status()
    assert (status["verdict"], status["owner"]["answered"]) == ("GO", 1)
    assert status["results"]["mean"] == decided.reply()["statement"]["scores"][0][0]
    assert "computed and signed by the test set" in (decided.folder / "report.html").read_text()
    bundle = decided.export()
    assert FIRST_CELL.encode() not in bundle.read_bytes()
    assert "the operator could be that owner" in decided.sealroom("verify", bundle).stdout
    said = decided.sealroom("replay", bundle, "--trust", "owner.txt").stdout
    assert "Their key is the one that you trust" in said
    assert "fit x3" in said
    assert "Not rescored: 1 test score. These rest on the test set's owner." in said

    (decided.home / "other.csv").write_text("1,2\n")
    (decided.root / "other.txt").write_text(decided.owner("seal", "other.csv").stdout)
    assert "not what you trust" in decided.sealroom("verify", bundle, "--trust", "other.txt", expect=1).stderr


@slow
def test_trusting_an_owner_refuses_a_run_without_one(answered, shared_run):
    done = sealroom("verify", shared_run("toy"), "--trust", answered.root / "owner.txt", expect=1)
    assert "this protocol names none" in done.stderr


@slow
def test_an_operator_with_every_key_cannot_change_the_scores_or_the_weights(decided, tmp_path):
    verify_without_study(decided.folder)
    forgery = Forgery(decided.folder)
    statement = decided.reply()["statement"] | {"scores": [[1, 0, 0, 40, None]]}
    forgery.amend(forgery.event("owner_reply"), "reply", statement=statement)
    with pytest.raises(EvidenceError, match=r"Owner failed.*not signed by owner/"):
        verify_without_study(forgery.write(tmp_path / "scores", concluding_as_before=True))

    forgery = Forgery(decided.folder)
    forgery.event("fit", "confirmation")["files"] = forgery.event("fit", "development")["files"]
    with pytest.raises(EvidenceError, match=r"Owner failed.*history is forked"):
        verify_without_study(forgery.write(tmp_path / "weights", concluding_as_before=True))


@slow
def test_a_damaged_or_foreign_reply_changes_nothing(answered):
    before, good = entries(answered.folder), answered.reply()
    text = json.dumps(good)
    better = good | {"statement": good["statement"] | {"scores": [[1, 0, 0, 40, None]]}}
    for bad, why in ((text[:-20], "is not a reply"), (json.dumps(better), "not signed by"), ("[]", "is not a reply")):
        (answered.root / "bad.json").write_text(bad)
        assert why in answered.run("--carry", "bad.json", expect=2).stderr
    assert entries(answered.folder) == before


@slow
def test_asking_again_gives_the_same_reply_and_another_request_needs_consent(answered):
    answered.score("-o", "same.json")
    assert answered.reply("same.json") == answered.reply()
    (answered.home / "wrong").mkdir()
    (answered.home / "wrong" / "points.csv").write_text("1,3\n")
    assert "is not the data that you sealed" in answered.score("--bundled-code", data="wrong", expect=2).stderr

    answered.sealroom("run", "slopes", "--dir", "second", expect=75)
    second = {"request": "../second/request.zip"}
    assert "add --another" in answered.score("--bundled-code", "-o", "second.json", expect=1, **second).stderr
    assert "nothing has run" in answered.score("--another", "--save-code", "code", expect=3, **second).stderr
    assert "undeclared" in (answered.home / "code" / "study" / "slopes" / "model.py").read_text()
    assert not (answered.home / "second.json").exists()
    answered.score("--bundled-code", "--another", "-o", "second.json", **second)
    assert answered.reply("second.json")["statement"]["answered"] == 2
    assert "answers another request" in answered.run("--carry", "owner/second.json", expect=2).stderr
    done = answered.sealroom("run", "slopes", "--dir", "second", "--carry", "owner/second.json")
    assert "had answered 1 other request before" in done.stdout


@slow
def test_a_change_beside_the_code_does_not_cost_the_answer(answered):
    (answered.code / "slopes" / "notes.txt").write_text("Sent to the owner.")
    assert "Verdict: GO" in answered.run("--carry", "owner/reply.json").stdout
    assert len(answered.events("protocol")) == 2
    answered.sealroom("verify", "run")


@slow
def test_a_failure_or_a_reachable_key_releases_nothing(answered):
    answered.edit("model.py", '    print("the first row is", table[0, 0])', "    raise ValueError(table[0, 0])")
    answered.run(expect=75)
    options = ("--bundled-code", "--another", "-o", "second.json")
    done = answered.score(*options, expect=1)
    assert f"ValueError: {FIRST_CELL}" in done.stdout
    assert "does not count as an answer" in done.stderr
    done = answered.score(*options, "--allow", answered.home / "share", expect=1)
    assert "the sandbox does not hold here" in done.stdout
    assert "Answered so far: 1 request." in done.stdout
    assert not (answered.home / "second.json").exists()


@slow
@pytest.mark.parametrize(
    ("greed", "limit", "message"),
    [
        ("None", "--minutes=0.02", "took more than 0.02 minutes"),
        ("b'x' * 2**29", "--memory-gb=0.5", "held more than"),
        ("[held.write(bytes(2**20)) for _ in range(2**9)]", "--disk-gb=0.1", "filled by over 0.1 GiB"),
        ("os.posix_fallocate(os.memfd_create('file'), 0, 2**30)", "--memory-gb=0.8", "held more than"),
    ],
    ids=["time", "memory", "a file with no name", "a file in memory"],
)
def test_code_that_passes_the_owners_limit_is_stopped(answered, greed, limit, message):
    greedy = f"import os, tempfile, time; held = tempfile.TemporaryFile(); more = {greed}; time.sleep(60)"
    answered.edit("model.py", "def score(job):\n", f"def score(job):\n    {greedy}\n").run(expect=75)
    said = answered.score("--bundled-code", "--another", "-o", "second.json", limit, expect=1).stderr
    assert message in said
    assert not (answered.home / "second.json").exists()


@slow
def test_a_closed_terminal_leaves_no_copy_of_the_data(answered, tmp_path_factory):
    shutil.rmtree(next(answered.home.glob("share/sealroom/owner/test-sets/*/answers")))
    command = [*COMMAND, "score", "../run/request.zip", "--input", "points", "--bundled-code"]
    scratch = tmp_path_factory.mktemp("scratch")
    variables = os.environ | {"XDG_DATA_HOME": str(answered.home / "share"), "TMPDIR": str(scratch)}
    with subprocess.Popen(["env", "--default-signal", *command], cwd=answered.home, env=variables) as process:
        while not any(scratch.glob("sealroom-bundled-*/decoy")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGHUP)
        process.terminate()
    assert (process.returncode, list(scratch.iterdir())) == (130, [])


@slow
def test_a_machine_without_a_sandbox_is_refused(answered):
    shutil.rmtree(next(answered.home.glob("share/sealroom/owner/test-sets/*/answers")))
    imitate = imitating("--landlock", "0", "--no-namespaces")
    command = [*COMMAND, "score", "../run/request.zip", "--input", "points", "--bundled-code", "-o", "none.json"]
    variables = os.environ | {"XDG_DATA_HOME": str(answered.home / "share")}
    done = subprocess.run([*imitate, *command], cwd=answered.home, env=variables, capture_output=True, text=True)
    assert "the sandbox does not hold here" in done.stdout, done.stderr
    assert FIRST_CELL not in done.stdout
    assert not (answered.home / "none.json").exists()


class User:
    """Runs commands in a home of its own, under a bare user ID if it has one."""

    def __init__(self, home, uid):
        self.home, self.uid = home, uid
        home.mkdir(mode=0o700)

    def call(self, *command, expect=0):
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "SEALROOM_"))}
        variables |= {"HOME": str(self.home), "USER": self.home.name, "PYTHONPATH": "", "COLUMNS": "500"}
        if self.uid:
            for path in (self.home, *self.home.rglob("*")):
                os.chown(path, self.uid, self.uid)
            become = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
            steps = [*mounts_that_show(), ["exec", *become, *command]]
            command = ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, step)) for step in steps)]
        done = subprocess.run(command, cwd=self.home, env=variables, capture_output=True, text=True, timeout=900)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout + done.stderr * bool(expect)

    def sealroom(self, *arguments, expect=0):
        return self.call(*COMMAND, *arguments, expect=expect)


@pytest.fixture
def two_users():
    """A researcher and an owner. They are two Unix users where this process can become others, and else one."""
    can = os.geteuid() == 0 and shutil.which("setpriv") and not subprocess.call(["unshare", "--mount", "true"])
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield User(Path(folder, "researcher"), can and 54321), User(Path(folder, "owner"), can and 54322)


@slow
def test_a_comparison_between_two_users(two_users, tmp_path):
    require_sandbox()
    researcher, owner = two_users
    numpy_comparison(tmp_path / "mine")
    header, *rows = (tmp_path / "mine" / "data.csv").read_text().splitlines(keepends=True)
    shutil.copytree(tmp_path / "mine", researcher.home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("data.csv"))
    researcher.home.chmod(0o700)
    (researcher.home / "train.csv").write_text("".join([header, *rows[:800]]))
    (owner.home / "test.csv").write_text("".join([header, *rows[800:]]))
    seal = owner.sealroom("seal", "test.csv")
    protocol = (researcher.home / "study.toml").read_text().replace("[100, 1000]", "1000")
    protocol = protocol.replace("seeds = 5", "seeds = 3")
    protocol = protocol.replace('table = "data.csv"', 'train = "train.csv"')
    protocol = protocol.replace("split = { seed = 0, validation = 0.2, test = 0.2 }", f"test = {seal}")
    (researcher.home / "study.toml").write_text(protocol)
    if researcher.uid:
        assert "denied" in researcher.call("cat", owner.home / "test.csv", expect=1)
        assert "denied" in owner.call("cat", researcher.home / "train.csv", expect=1)

    researcher.sealroom("run", "study.toml", expect=75)
    request = shutil.copy(researcher.home / "runs" / "study" / "request.zip", owner.home)
    with zipfile.ZipFile(request) as members:
        assert not any(rows[0].encode() in members.read(name) for name in members.namelist())
    said = owner.sealroom("score", "request.zip", "--input", "test.csv", "--bundled-code", "-o", "reply.json")
    assert "the same as those of compare in your own Sealroom" in said
    (researcher.home / "reply.json").write_text((owner.home / "reply.json").read_text(), "utf-16", newline="\r\n")
    assert "Verdict: SUPPORTED" in researcher.sealroom("run", "study.toml", "--carry", "reply.json")

    status = json.loads(researcher.sealroom("status", "runs/study", "--json"))
    assert len(set(map(str, status["results"]["claims"][0]["per_seed"].values()))) == 2
    assert np.mean(status["results"]["claims"][0]["per_seed"]["network"]) > 0.8
    (researcher.home / "owner.txt").write_text(tomllib.loads(f"test = {seal}")["test"]["owner"])
    said = researcher.sealroom("replay", "runs/study", "--bundled-code", "--trust", "owner.txt")
    assert "Their key is the one that you trust" in said
    assert "Not rescored: 6 test scores" in said
