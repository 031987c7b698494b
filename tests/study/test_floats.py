"""A whole float stays a float on each way through a run, though RFC 8785 would write 1.0 as 1."""

from typing import Annotated

import pytest
from project import Project
from pydantic import TypeAdapter

from sealroom._base.encoding import json_bytes
from sealroom.author import Distinct, Protocol
from sealroom.study.protocol_file import protocol_bytes

STUDY = """
from pathlib import Path
from typing import Any

from sealroom.author import *

VALUE = {"big": 1e18, "count": 1, "deep": [{"x": 2.0}], "x": 1.0, "zero": -0.0}


class View(Frozen):
    value: dict[str, Any]


class Rules(Protocol, View):
    flops: float = 1e18
    steps: int = 1e3  # Pydantic checks no default, so this is an int only once it has been read back.


FIT = Fit(domain=Domain(phase="development", seed="0"), arm="a", options=VALUE, oracle=True)


def same(*values):
    assert [repr(value) for value in values] == [repr(VALUE)] * len(values), values
    return VALUE


def plan(protocol, evidence):
    yield Stage("Train", [FIT])


def generate(job):
    return Dataset(public={"v.json": same(job.protocol.value)}, sealed={}, summary={0: VALUE})


def answer(job):
    return lambda query: Answer(same(query.value), {})


def fit(job):
    return Fitted(measurements=same(job.options, job.protocol.value, job.data.load("v.json"), job.ask(job.protocol)))


def score(job):
    [(query, reply)] = job.fit.transcript
    return {"value": same(job.fit.cell.options, query["value"], reply)}


def decide(protocol, evidence):
    [row], summary = evidence.scores([FIT]), evidence.manifest(FIT.domain).summary
    same(protocol.value, row["value"], {name: row[name] for name in VALUE}, evidence.measurements(FIT), summary[0])
    return conclude([Criterion.of("x", 1.0, "==", 1.0)], VALUE)


parts = {part: f"slopes:{part}" for part in ("plan", "generate", "answer", "fit", "score", "decide")}
protocols = {"slopes": Path(__file__).with_name("protocol.toml")}
STUDY = Study(summary="", protocol=Rules, protocols=protocols, trainer_view=View, query=View, **parts)
"""
VALUE = "{'big': 1e+18, 'count': 1, 'deep': [{'x': 2.0}], 'x': 1.0, 'zero': -0.0}"


@pytest.mark.slow
def test_a_whole_float_stays_one_and_differs_from_the_integer(tmp_path):
    table = "value = {big = 1e18, count = 1, deep = [{x = 2.0}], x = 1.0, zero = -0.0}"
    project = Project(tmp_path).edit("protocol.toml", "seeds = [1, 2]\nrows = 40", table)
    (project.code / "slopes" / "__init__.py").write_text(STUDY)
    project.run()
    project.run()
    assert repr(project.status()["results"]) == VALUE
    assert "the same, bit for bit" in project.sealroom("replay", "run").stdout

    assert "differs in value.x" in project.edit("protocol.toml", "x = 1.0", "x = 1").run(expect=2).stderr
    assert "value.x: 1.0 -> 1" in project.sealroom("amend", "run", "--reason", "It is a count").stdout


def test_a_protocol_has_a_point_only_where_its_type_would_not_bring_the_float_back():
    class Rules(Protocol):
        rate: float = 1.0
        share: int | float = 1

    plain, mixed = Rules(study="s", title=""), Rules(study="s", title="", share=1.0)
    assert protocol_bytes(plain) == json_bytes(plain)
    assert protocol_bytes(mixed) == json_bytes(plain).replace(b'"share":1', b'"share":1.0')


def test_a_whole_float_is_no_repeat_of_the_integer():
    settings = TypeAdapter(Annotated[list[int | float], Distinct])
    assert repr(settings.validate_json("[1, 1.0]")) == "[1, 1.0]"
    with pytest.raises(ValueError, match=r"1\.0 is given twice"):
        settings.validate_json("[1.0, 1, 1.0]")
