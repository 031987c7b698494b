from pathlib import Path

from sealroom.canonical import Frozen
from sealroom.protocol import Protocol
from sealroom.study import Study


class NosyProtocol(Protocol):
    seed: int


NOSY = Study(
    summary="Try every door",
    protocol=NosyProtocol,
    protocols={"nosy": Path(__file__).with_name("nosy.toml")},
    trainer_view=Frozen,
    fit="nosy_study.fit:fit",
    check_inputs="nosy_study.world:check_inputs",
    plan="nosy_study.world:plan",
    generate="nosy_study.world:generate",
    score="nosy_study.world:score",
    decide="nosy_study.world:decide",
)
