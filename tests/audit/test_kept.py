"""An operator who holds every key cannot pass off an old result as one that an amendment left standing."""

import json

import pytest
from audit.forgery import Forgery
from project import Project

from sealroom.evaluation.amendments import changes_between, difference
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.events import Opened, Registered
from sealroom.ledger.state import Revision

pytestmark = pytest.mark.slow


@pytest.fixture
def amended(made_once, tmp_path):
    """The plain study, with another bar in its second revision, which has kept every result."""

    def make(folder):
        project = Project(folder)
        project.run()
        project.edit("__init__.py", "BAR = 0.9", "BAR = 0.8").sealroom("amend", "run", "--reason", "A lower bar")
        project.run()

    return Project(tmp_path, like=made_once("the plain study, amended", make))


def verify_forged(project, revision, change, expect=1):
    """Change a revision's registration, own up to that in the amendment, sign it all again and verify it."""
    forgery = Forgery(project.folder)
    registrations = [each["statement"]["event"] for each in forgery.entries]
    first, second = registrations = [event for event in registrations if event["kind"] == "protocol"]
    source = json.loads(forgery.read(registrations[revision]["source"]))
    protocol = json.loads(forgery.read(registrations[revision]["protocol"]))
    change(source, protocol)
    registrations[revision] |= {"source": forgery.put(source), "protocol": forgery.put(protocol)}
    opened = Opened.model_validate(forgery.event("opened"))
    old, new = (Evidence(opened, Revision(0, Registered.model_validate(each)), forgery.read) for each in registrations)
    second["amends"] |= {"parent": first["protocol"], "difference": forgery.put(difference(changes_between(old, new)))}
    forged = forgery.write(project.root / "forged", concluding_as_before=True)
    return project.sealroom("verify", forged, expect=expect).stderr


def other_weights(source, _):
    source["files"]["slopes/model.py"] = source["files"]["slopes/model.py"].replace("[slope]", "[3.0]")


def test_an_honest_record_verifies(amended):
    assert [event.get("kept_from") for event in amended.events("release")] == [None, None, 0, 0]
    verify_forged(amended, 0, lambda *_: None, expect=0)


def test_the_hash_of_a_function_is_computed_from_the_recorded_source(amended):
    assert "records fit as unchanged, but it rests on other code" in verify_forged(amended, 0, other_weights)


def test_another_version_of_python_may_read_the_source_otherwise(amended):
    def change(source, protocol):
        other_weights(source, protocol)
        source["packages"]["python"] = "3.99.0"

    assert "python was 3.99.0" in verify_forged(amended, 0, change, expect=3)


def test_the_key_of_the_earlier_result_is_computed_too(amended):
    said = verify_forged(amended, 0, lambda _, protocol: protocol.update(seeds=[1, 2, 2]))
    assert "it keeps a result that rests on something else" in said


def test_the_recorded_functions_are_the_studys(amended):
    def change(source, _):
        for table in "parts", "roots":
            source[table]["figures"] = source[table]["fit"]

    assert "the record of its functions is not what the evidence implies" in verify_forged(amended, 1, change)
