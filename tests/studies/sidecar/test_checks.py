"""The fit, the promotion checks and the verdict, in one process."""

from types import SimpleNamespace

import pytest
import torch
from studies.sidecar.tiny import base_of, dataset_of, protocol_for

from sealroom.author import installed_protocol
from sealroom_sidecar.decide import conclude
from sealroom_sidecar.documents import AtDepth, Fingerprint, Resources, Score, Transcripts
from sealroom_sidecar.encoding import Encoded
from sealroom_sidecar.fit import train
from sealroom_sidecar.network import Sidecar
from sealroom_sidecar.reader import LastHeadReader
from sealroom_sidecar.score import at_depth, donor_swap, shortcut_error
from sealroom_sidecar.steering import Steering


@pytest.fixture(scope="module")
def split(dataset):
    return dataset["training.json"]


@pytest.fixture(scope="module")
def base(model):
    return base_of(model)


@pytest.fixture(scope="module")
def data(base, split):
    return Encoded(base, split)


@pytest.mark.slow
def test_the_fit_learns_its_histories_and_leaves_the_base_alone(model, base, split, data):
    before, training = base.fingerprint(), protocol_for(model, "training.updates=150").training
    torch.manual_seed(0)
    train(sidecar := Sidecar(2), data, LastHeadReader(base, split.questions), training)
    packets = torch.stack(list(data.packets(sidecar)), 1)
    assert torch.equal(packets[:, 0].long(), data.states[:, 0])
    assert (packets == data.states).float().mean() > 0.8
    assert sidecar.bridge.weight.any()
    assert base.fingerprint() == before


@pytest.mark.slow
def test_on_the_real_model_every_event_keeps_a_code_of_its_own():
    settings = ("data.histories=128", "data.depth=64", "training.updates=1000", "training.transitions_per_update=512")
    model = installed_protocol("sidecar", "sidecar-amended").model
    protocol = protocol_for(model, *settings, "training.answers_per_update=1")
    split = dataset_of(protocol)["training.json"]
    base = base_of(model)
    data, reader = Encoded(base, split), LastHeadReader(base, split.questions)
    torch.manual_seed(0)
    train(sidecar := Sidecar(30), data, reader, protocol.training)
    assert len(torch.cat([sidecar.event_code(data.events), data.addresses[:, None]], 1).unique(dim=0)) == 88
    assert shortcut_error(base, reader, split.questions[:2], Steering(sidecar.heads, torch.ones(1, 1, 64))) < 1e-3


def test_a_perfect_reader_scores_as_its_packets_deserve(data):
    sidecar = SimpleNamespace(steering=lambda packet: Steering((), packet))
    reader = SimpleNamespace(logits=lambda asked, packet: torch.eye(17)[packet.vectors[:, data.asked[asked[0]]]])
    right = data.states[:, -1]
    wrong = (right + torch.tensor([1, 0, 0, 0])) % 17
    assert donor_swap(data, reader, sidecar, right) == (1, 0)
    for packet, exact, accuracy in ((right, 1, 1), (wrong, 0, 0.75)):
        at = at_depth(data, reader, sidecar, packet, 4)
        assert (at.packet_exact, at.accuracy, at.recoded_accuracy) == (exact, accuracy, accuracy)
        assert at.accuracy_from_true_packet == 1 > 0.2 > at.accuracy_without_packet

    history = sidecar.steering(right)
    leaky = SimpleNamespace(logits=lambda asked, _: reader.logits(asked, history))  # It still sees the history.
    assert donor_swap(data, leaky, sidecar, right) == (0, 1)


BASE = Fingerprint(files="0" * 64, tensors="1" * 64)
CHANGED = BASE.model_copy(update={"tensors": "2" * 64})
PERFECT = AtDepth.model_validate(dict.fromkeys(AtDepth.model_fields, 1))
PASSING = Score(
    resources=Resources.model_validate(dict.fromkeys(Resources.model_fields, "1")),
    depths=(PERFECT,),
    follows_donor=0.9,
    follows_own_history=0,
    language_loss=3,
    language_loss_with_packet=3,
    shortcut_error=0,
    base_after_fit=BASE,
    base=BASE,
)
SAVED = Transcripts(conversations=((), ()), base=BASE)


def test_the_best_verdict_leaves_the_judgement_to_people(protocol):
    assert conclude(protocol, PASSING, [SAVED], "canonical").verdict == "AWAITING_JUDGEMENT"


@pytest.mark.parametrize("standing", ["exploratory", "rehearsal"])
def test_no_score_promotes_a_run_without_standing(protocol, standing):
    conclusion = conclude(protocol, PASSING, [SAVED], standing)
    assert conclusion.verdict == "NOT_PROMOTED"
    assert "can never promote" in conclusion.explanation


@pytest.mark.parametrize(
    ("criterion", "score", "transcripts"),
    [
        ("source_deleted_update", {"depths": (PERFECT, PERFECT.model_copy(update={"accuracy": 0.89}))}, {}),
        ("late_query_recoding", {"depths": (PERFECT.model_copy(update={"recoded_accuracy": 0.89}), PERFECT)}, {}),
        ("donor_swap", {"follows_donor": 0.89}, {}),
        ("language_preserved", {"language_loss_with_packet": 3.06}, {}),
        ("cached_pass_agrees", {"shortcut_error": 0.02}, {}),
        ("base_unchanged", {"base_after_fit": CHANGED}, {}),
        ("base_unchanged", {}, {"base": CHANGED}),
        ("transcripts_saved", {}, {"conversations": ()}),
    ],
)
def test_each_check_alone_blocks_promotion(protocol, criterion, score, transcripts):
    conclusion = conclude(
        protocol, PASSING.model_copy(update=score), [SAVED.model_copy(update=transcripts)], "canonical"
    )
    assert conclusion.verdict == "NOT_PROMOTED"
    assert [rule.name for rule in conclusion.criteria if not rule.passed] == [criterion]
