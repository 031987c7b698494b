import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from studies.acw.same_bits import SHAPE, SIZES, synthetic

from sealroom import portable
from sealroom_acw.architecture import ARMS, Optimizer, Shape
from sealroom_acw.arms import MlpReader, build_arm
from sealroom_acw.fit.training import Labels, Training, train_reader
from sealroom_acw.settings import NewReader

StockArm = runpy.run_path(Path(__file__).parents[3] / "benchmarks" / "baseline.py")["StockArm"]
SHAPES = [
    SHAPE,
    Shape(field=2, dimension=4, source_features=5, event_features=9, queries=3),
    Shape(field=5, dimension=2, source_features=33, event_features=7, queries=6),
]
PARAMETERS = dict(zip(ARMS, [26_008, 26_008, 26_008, 26_250, 26_008, 26_036, 25_872, 25_939, 166_801], strict=True))
STOCK_NAMES = {
    "gru.from_input.weight": "gru.weight_ih",
    "gru.from_input.bias": "gru.bias_ih",
    "gru.from_state.weight": "gru.weight_hh",
    "gru.from_state.bias": "gru.bias_hh",
    "merge.": "block.self_attn.out_proj.",
    "feed.first.": "block.linear1.",
    "feed.second.": "block.linear2.",
    "first_norm.": "block.norm1.",
    "second_norm.": "block.norm2.",
}
every_arm = pytest.mark.parametrize("name", ARMS)
every_shape = pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: f"F{shape.field}^{shape.dimension}")


def as_stock(tensors):
    """Weights or gradients under the names and in the layout of stock layers."""
    stock = {}
    for name, tensor in tensors.items():
        is_embedding = name in ("reader.query.weight", "address.weight")
        for ours, theirs in STOCK_NAMES.items():
            name = name.replace(ours, theirs)
        stock[name] = (tensor if is_embedding else tensor.t()).double()
    for kind in ("weight", "bias") if "memory.weight" in stock else ():
        stock[f"block.self_attn.in_proj_{kind}"] = torch.cat([stock.pop(f"query.{kind}"), stock.pop(f"memory.{kind}")])
    return stock


def widened(arrays):
    return [torch.from_numpy(x).double() if x.dtype.kind == "f" else torch.from_numpy(x).long() for x in arrays]


def trained(name, shape, data, updates=5, learning_rate=0.003, batch=32):
    arm = build_arm(name, shape, SIZES, seed=1)
    settings = Optimizer(learning_rate=learning_rate, weight_decay=1e-4, batch=batch)
    return arm, Training.of_arm(arm, data[0], data[1], settings, seed=1).run(data[2], updates)


@every_arm
def test_parameter_counts_are_the_protocols(name, frozen):
    assert (frozen.shape, frozen.architecture) == (SHAPE, SIZES)
    assert sum(parameter.numel() for parameter in build_arm(name, SHAPE, SIZES, 0).parameters()) == PARAMETERS[name]


@every_arm
def test_initial_weights_are_spread_as_in_stock_layers(name):
    torch.manual_seed(0)
    stock = StockArm(name, SHAPE, SIZES).state_dict()
    for key, ours in as_stock(build_arm(name, SHAPE, SIZES, 0).state_dict()).items():
        if ours.numel() > 16:
            size, expected = ours.square().mean().sqrt().item(), stock[key].square().mean().sqrt().item()
            assert size == pytest.approx(expected, rel=3 / ours.numel() ** 0.5), key


@every_arm
@every_shape
def test_loss_and_gradients_match_stock_torch(name, shape):
    bank, histories, labels = data = synthetic(shape, 70)
    arm, _ = trained(name, shape, data)  # So that no bias is still zero and no gain still one.
    stock = StockArm(name, shape, SIZES).double()
    stock.load_state_dict(as_stock(arm.state_dict()))
    expected = stock(widened(bank), widened(histories[:4]), *widened(labels[1:]))
    expected.backward()

    with portable.strict():
        loss = arm.loss(bank, histories, labels.queries, labels.answers)
        loss.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    grads = as_stock({key: parameter.grad for key, parameter in arm.named_parameters()})
    for key, parameter in stock.named_parameters():
        assert (grads[key] - parameter.grad).abs().max() <= 1e-4 * parameter.grad.abs().max(), key


@every_arm
@every_shape
def test_evaluation_computes_what_training_does(name, shape):
    bank, histories, labels = data = synthetic(shape, 70)
    arm, _ = trained(name, shape, data)
    state = arm.advance(arm.write(histories.sources), bank, histories.events, histories.lengths)
    logits = arm.read(state, histories.sources, np.tile(np.arange(shape.queries), (70, 1)))
    assert np.array_equal(arm.answer_all(state, histories.sources), logits.argmax(-1))

    arm.state_loss_weight = 0
    asked = torch.from_numpy(logits[labels.rows, labels.queries])
    loss = torch.nn.functional.cross_entropy(asked, torch.from_numpy(labels.answers))
    assert arm.loss(bank, histories, labels.queries, labels.answers).item() == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize("change", ["weights", "bank"])
def test_remembered_transitions_are_forgotten_when_what_made_them_changes(change):
    bank, (sources, events, lengths, *_), _ = synthetic(SHAPE, 1100)
    used, fresh = build_arm("acw", SHAPE, SIZES, seed=1), build_arm("acw", SHAPE, SIZES, seed=1 + (change == "weights"))
    start = used.write(sources)
    before = used.advance(start, bank, events, lengths)
    portable.load_weights(used, portable.weights(fresh))
    if change == "bank":
        bank.features[:] = bank.features[::-1].copy()
    after = used.advance(start, bank, events, lengths)
    assert after.tobytes() == fresh.advance(start, bank, events, lengths).tobytes() != before.tobytes()


@every_arm
@every_shape
def test_a_history_gets_the_same_bits_in_any_batch_and_in_any_stages(name, shape):
    bank, histories, _ = data = synthetic(shape, 1100, depth=8)  # Enough for two chunks and a table of transitions.
    arm, _ = trained(name, shape, data)
    sources, events, lengths, *_ = histories
    start = arm.write(sources)
    together = arm.advance(start, bank, events, lengths)
    assert np.array_equal(start, arm.write(sources))

    stepped = start
    for step in range(8):
        stepped = arm.advance(stepped, bank, events[:, step : step + 1], (lengths > step).astype(int))
    assert stepped.tobytes() == together.tobytes()

    queries = np.zeros((1100, 1), int)
    for rows in ([1099], [5, 3, 5], []):
        alone = arm.advance(arm.write(sources[rows]), bank, events[rows], lengths[rows])
        assert alone.tobytes() == together[rows].tobytes()
        logits = arm.read(alone, sources[rows], queries[rows])
        assert logits.tobytes() == arm.read(together, sources, queries)[rows].tobytes()


@every_arm
def test_declared_facts_hold(name):
    bank, histories, _ = synthetic(SHAPE, 200)
    arm = build_arm(name, SHAPE, SIZES, seed=1)
    before, events = arm.write(histories.sources), np.arange(200)[:, None] % 48
    after = arm.advance(before, bank, events)
    keeps_source = name == "source_retained"
    assert after.dtype == arm.facts.dtype
    assert after[0].nbytes + keeps_source * histories.sources[0].nbytes == arm.facts.persistent_bytes

    others = np.arange(after.shape[1]) != bank.addresses[events]
    assert np.array_equal(before[others], after[others]) == arm.facts.addressed
    honest, swapped = (arm.read(after, sources, events % 24) for sources in (histories.sources, -histories.sources))
    assert np.array_equal(honest, swapped) != keeps_source


@every_arm
def test_a_tiny_set_is_learned(name):
    _, losses = trained(name, SHAPE, synthetic(SHAPE, 8, depth=2), updates=500, learning_rate=0.003, batch=16)
    assert losses[0] > 2
    assert losses[-50:].min() < 0.01


def test_a_new_reader_learns_every_answer():
    rng = portable.Rng(0)
    seen, answers = rng.normal(10, 32), rng.integers(17, 10, 8)
    reader = MlpReader(32, 8, 16, 64, 17, rng)
    labels = Labels(*np.indices(answers.shape).reshape(2, -1), answers.ravel())
    train_reader(reader, seen, labels, NewReader(learning_rate=0.01, weight_decay=0, batch=64, seed=0, updates=400))
    assert np.array_equal(reader.answer_all(seen), answers)


@every_arm
@pytest.mark.parametrize("count", [3, 5000])
def test_bad_events_and_lengths_are_refused(name, count):
    bank, histories, _ = synthetic(SHAPE, count)
    arm = build_arm(name, SHAPE, SIZES, seed=1)
    state, events = arm.write(histories.sources), np.zeros((count, 1), int)
    for event in (-1, 48):
        with pytest.raises((IndexError, ValueError)):
            arm.advance(state, bank, events + event)
    with pytest.raises(ValueError, match="length"):
        arm.advance(state, bank, events, np.full(count, 2))


@pytest.mark.parametrize("name", ["acw", "gru", "answer_motor"])
def test_work_and_memory_grow_no_faster_than_histories_and_depth(name):
    def cost(count, depth):
        bank, histories, labels = synthetic(SHAPE, count, depth)
        arm = build_arm(name, SHAPE, SIZES, seed=1)
        tracemalloc.start()
        with portable.meter() as usage:
            arm.loss(bank, histories, labels.queries, labels.answers).backward()
            arm.advance(arm.write(histories.sources), bank, histories.events, histories.lengths)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([usage.flops, usage.total_allocation, peak]) / histories.lengths.sum()

    per_event = cost(32, 64)
    assert (cost(320, 64) < 1.1 * per_event).all()
    assert (cost(32, 640) < 1.1 * per_event).all()
