"""A model that transformers cannot load, and a `q_delta` that enters before QK-norm and the rotation."""

import pytest
import torch
from studies.sidecar.tiny import base_of, noise, protocol_for, save_own_model

from sealroom.author import InputError, sha256
from sealroom_sidecar.admission import check_model
from sealroom_sidecar.base import Base
from sealroom_sidecar.reader import Reader
from sealroom_sidecar.steering import Steering

ADAPTER = "adapter=adapter.py"


@pytest.fixture
def folder(tmp_path):
    return save_own_model(tmp_path)


@pytest.mark.parametrize(
    ("blocks", "hidden"), [(3, 16), pytest.param(30, 1536, marks=pytest.mark.slow, id="the authors' shape")]
)
def test_q_delta_enters_where_the_models_own_hook_adds_it(blocks, hidden, tmp_path, dataset):
    base = base_of(save_own_model(tmp_path, blocks, hidden), ADAPTER, "q_delta=before_norm")
    question, q_delta = dataset["held_out.json"].questions[1], 3 * noise(2, 64)
    tokens, heads = base.tokens(question.text), ((blocks - 2, 4), (blocks - 1, 0))
    model, answers = base.adapter.module, base.answer_tokens(question)
    own = {block: torch.eye(9)[head, :, None, None] * row for (block, head), row in zip(heads, q_delta, strict=True)}
    steered = base.logits(tokens, Steering(heads, q_delta.view(1, 1, -1)))
    torch.testing.assert_close(steered, model(torch.tensor([tokens]), 0, own)[0], atol=1e-4, rtol=0)

    last = Steering(heads[1:], q_delta[1].view(1, 1, -1))
    whole = base.logits(tokens, last)[-1, answers]
    cached = Reader(base, [question], blocks - 2).logits(torch.tensor([0]), last)[0]
    torch.testing.assert_close(cached, whole, atol=1e-4, rtol=0)
    base.settings = protocol_for(tmp_path, ADAPTER)
    assert (base.logits(tokens, last)[-1, answers] - whole).abs().max() > 0.001


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def adapt(", "def load(", r"must define adapt\(folder\)"),
        ("model(tokens, start)", "model(tokens)", "must put the tokens at position `start`"),
        ("blocks=model.blocks", "blocks=model.blocks[1:]", "must call torch's scaled_dot_product_attention once"),
        ("output=model.head", "output=type(model)(1, 0, 0).head", "must call its `output` once"),
        ("model(tokens, start)", "model(tokens, start) * float('nan')", "logits change by nan"),
        ("for block in model.blocks]", "for block in ()]", "one projection for each block"),
    ],
)
def test_a_slip_in_an_adapter_is_named(old, new, message, folder, dataset):
    (folder / "adapter.py").write_text((folder / "adapter.py").read_text().replace(old, new))
    settings = [ADAPTER, *["q_delta=before_norm"] * ("projection" in message)]
    with pytest.raises(InputError, match=message):
        Reader(base_of(folder, *settings), dataset["held_out.json"].questions[:1], 0)


def test_the_models_hash_covers_its_code(folder):
    protocol = protocol_for(folder, ADAPTER)
    recorded = protocol.model_sha256()
    Base(protocol, recorded)
    assert protocol.model_sha256() == recorded
    (folder / "own_model.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match="the hash that this run's dataset recorded"):
        Base(protocol, recorded)


def test_the_hash_covers_code_in_a_linked_folder(tmp_path_factory, tmp_path):
    (tmp_path / "package").symlink_to(elsewhere := tmp_path_factory.mktemp("code"))
    protocol = protocol_for(tmp_path, ADAPTER)
    before = protocol.model_sha256()
    (elsewhere / "layers.py").write_text("WIDTH = 576")
    assert protocol.model_sha256() != before


def test_without_an_adapter_the_hash_is_the_one_that_format_1_recorded(tmp_path):
    counted = ["._model.safetensors", "config.json", "merges.txt", "model.safetensors", "modules.json"]
    for name in [*counted, "chat_template.jinja", "pooling/config.json"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    empty = sha256(b"")
    listing = ",".join(f'"{name}":"{empty}"' for name in counted)
    assert protocol_for(tmp_path).model_sha256() == sha256(f"{{{listing}}}".encode())


@pytest.mark.parametrize("settings", [(), (ADAPTER,)])
def test_a_model_that_is_gone_is_named_and_not_hashed(tmp_path, settings):
    with pytest.raises(InputError, match=r"cannot read the model .*gone: No such file"):
        protocol_for(tmp_path / "gone", *settings).model_sha256()


def test_an_adapter_is_a_file_in_a_local_models_folder(tmp_path):
    with pytest.raises(InputError, match=r"there is no adapter adapter\.py"):
        check_model(protocol_for(tmp_path, ADAPTER))
    with pytest.raises(InputError, match="not on the hub"):
        protocol_for("hf://owner/name@main", ADAPTER)
    with pytest.raises(InputError, match="adapter"):
        protocol_for(tmp_path, "adapter=../adapter.py")
