"""The tape, the optimizer, random numbers and the two watchers."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from sealroom import portable as ops
from sealroom._base.errors import InputError


@pytest.fixture
def x():
    return torch.from_numpy(ops.Rng(0).normal(6, 4)).requires_grad_()


@pytest.fixture
def model():
    return ops.MLP(4, 9, 3, ops.Rng(1))


def test_separate_nodes_agree_with_one_fused_node(x, model):
    def loss(x):
        return ops.mean(ops.multiply(ops.tanh(model(x)), ops.total(x)))

    with ops.strict():
        separate, together = (torch.autograd.grad(f(x), [x, *model.parameters()]) for f in (loss, ops.fused(loss)))
    torch.testing.assert_close(separate, together, rtol=1e-5, atol=1e-7)


def test_a_fused_function_returns_several_tensors_and_shares_no_gradient(x):
    y = x.detach().clone().requires_grad_()
    total, _ = ops.fused(lambda a, b: (a + b, a * b))(x, y)
    total.sum().backward()
    x.grad += 1
    assert (y.grad == 1).all()


def test_stale_and_repeated_backward_passes_are_refused(x, model):
    loss = ops.total(model(x))
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="only once"):
        loss.backward()
    loss = ops.total(model(x))
    with torch.no_grad():
        model.first.weight += 1
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_strided_and_read_only_inputs_are_taken(x, model):
    frozen = np.frombuffer(x.detach().numpy().tobytes(), np.float32).reshape(6, 4)
    for same in (frozen, x.T.contiguous().T):
        assert torch.equal(model(same), model(x))
        assert np.array_equal(ops.inference(model)(same), model(x).detach())


@pytest.mark.parametrize("clip", [None, 0.05])
def test_adamw_follows_stock_adamw(x, model, clip):
    twin, data, targets = ops.MLP(4, 9, 3, ops.Rng(1)), x.detach(), [0, 1, 2, 0, 1, 2]
    for network in (model, twin):
        network.second.bias.requires_grad_(False)
    ours, stock = ops.AdamW(model, 0.01, 0.1, clip=clip), torch.optim.AdamW(twin.parameters(), 0.01, weight_decay=0.1)
    for _ in range(100):
        stock.zero_grad()
        expected = ops.cross_entropy(twin(data), targets)
        expected.backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), clip or np.inf)
        stock.step()
        assert ours.minimize(lambda: ops.cross_entropy(model(data), targets)) == pytest.approx(expected.item(), 1e-3)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-4)


class Everything(ops.Module):
    """Uses every op, inside a scan and outside one."""

    def __init__(self):
        super().__init__()
        rng = ops.Rng(1)
        self.tokens, self.norm = ops.Embedding(5, 8, rng), ops.LayerNorm(8)
        self.gru, self.mlp = ops.GRUCell(8, 8, rng), ops.MLP(8, 5, 16, rng)

    def step(self, state, token, x):
        memory = self.mlp(self.norm(state) * x).reshape(-1, 1, 16)
        seen = ops.attention(self.tokens(token)[:, None], memory, 2)[:, 0]
        slots = ops.compute(np.remainder, token, 2)
        return ops.overwrite(self.gru(seen, state), slots, ops.choose(state[:, :4], 4) - ops.one_hot(slots, 4))

    def loss(self, tokens, lengths, x):
        state = ops.scan(self.step, x[:, 0], lengths, tokens, ops.tanh(self.norm(x)))
        left, right = ops.split(ops.softmax(state) / (2 + ops.sigmoid(state)), (4, 4), 1)
        scores = ops.matmul(ops.concatenate([left, -right]), ops.transpose(self.tokens.weight, 0, 1)[:4])
        return ops.cross_entropy(scores[: len(x)], tokens[:, 0]) + ops.mean(scores) * state[0, 0]


def test_a_scripted_update_gives_the_same_bits_without_running_the_loss():
    plain, scripted, rng, runs = Everything(), Everything(), ops.Rng(2), []
    optimizer = ops.AdamW(plain, 0.01, 0.1)
    update = ops.AdamW(scripted, 0.01, 0.1).scripted(lambda *batch: runs.append(1) or scripted.loss(*batch))
    # The first batch has no step at all, and the last ones have another shape.
    for rows, longest in [(20, 0), *[(20, 4)] * 39, *[(3, 4)] * 3]:
        batch = rng.integers(5, rows, 4).astype(np.int8), rng.integers(longest + 1, rows), rng.normal(rows, 4, 8)
        assert update(*batch) == optimizer.minimize(plain.loss, *batch)
    np.testing.assert_equal(ops.weights(scripted), ops.weights(plain))
    assert len(runs) == len([1, 2, 4, 8, 16, 32]) + len([1, 2])


def test_a_scans_step_is_captured_once_for_each_number_of_rows_and_gives_the_same_bits():
    def train(scripted):
        model, rng, steps = ops.GRUCell(3, 19, ops.Rng(0)), ops.Rng(1), []
        optimizer, features, start = ops.AdamW(model, 0.01, 0), rng.normal(5, 3), rng.normal(60, 19)

        def loss(tokens, lengths):
            table = model.from_input(features)
            final = ops.scan(lambda h, x: steps.append(len(h)) or model.finish(table, h, x), start, lengths, tokens)
            return ops.total(final * final)

        update = optimizer.scripted(loss) if scripted else partial(optimizer.minimize, loss)
        for rows in (40, 30, 50, 1, 30, 40, 1):
            update(rng.integers(5, 60, 1), (np.arange(60) < rows).astype(int))
        return ops.weights(model), steps

    (plain, _), (weights, steps) = train(scripted=False), train(scripted=True)
    np.testing.assert_equal(weights, plain)
    assert steps == [40, 30, 30, 50, 1, 1]  # Updates 2 and 4 run twice, as they are checked.


@pytest.mark.parametrize(("value", "target", "error"), [(np.nan, 0, FloatingPointError), (1, 3, IndexError)])
def test_a_scripted_update_still_checks_each_batch(model, value, target, error):
    update = ops.AdamW(model, 0.01, 0).scripted(lambda x, targets: ops.cross_entropy(model(x), targets))
    for _ in range(2):
        update(np.ones((1, 4), np.float32), np.array([0]))
    before = ops.weights(model)
    with pytest.raises(error):
        update(np.full((1, 4), value, np.float32), np.array([target]))
    np.testing.assert_equal(ops.weights(model), before)


def test_a_computed_array_cannot_change_its_shape_when_scripted(model):
    update = ops.AdamW(model, 0.01, 0).scripted(
        lambda x, kept: ops.total(ops.take(model(x), ops.compute(np.flatnonzero, kept)))
    )
    update(ops.Rng(0).normal(3, 4), np.array([1, 1, 1]))
    with pytest.raises(ValueError, match=r"gave int64\(3,\) at first, and now int64\(1,\)"):
        update(ops.Rng(0).normal(3, 4), np.array([1, 0, 0]))


def test_a_scan_that_reads_a_transposed_buffer_gives_the_same_bits_when_scripted():
    def train(scripted):
        layer, rng, mixing = ops.Linear(4, 4, ops.Rng(1)), ops.Rng(3), torch.from_numpy(ops.Rng(2).normal(4, 4)).T

        def loss(inputs, lengths):
            first = np.ones((8, 4), np.float32)
            return ops.mean(ops.scan(lambda s, x: ops.tanh(layer(ops.linear(s, mixing)) + x), first, lengths, inputs))

        optimizer = ops.AdamW(layer, 0.01, 0)
        update = optimizer.scripted(loss) if scripted else partial(optimizer.minimize, loss)
        return [update(rng.normal(8, 3, 4), np.array([int(n != 4), 1, 1, 2, 2, 3, 3, 3])) for n in range(7)]

    assert train(scripted=True) == train(scripted=False)


def test_a_scripted_update_that_would_miss_a_change_is_refused(model):
    scale, batch = [2], ops.Rng(0).normal(3, 4)
    update = ops.AdamW(model, 0.01, 0).scripted(lambda x: ops.total(model(x)) * scale[0])
    update(batch)
    scale[0] = 3
    with pytest.raises(ValueError, match="cannot be scripted"):
        update(batch)


READS = {
    "a branch taken 2% of the time": lambda x, picks: 2 if x.sum() > 7.1 else 1,
    "item": lambda x, picks: x.item(0),
    "an element": lambda x, picks: x[0, 0],
    "truth": lambda x, picks: 2 if x[:1, 0] else 1,
    "a loop": lambda x, picks: sum(picks),
    "a list": lambda x, picks: picks.tolist()[0],
    "arithmetic": lambda x, picks: ops.total(2 * x),
    "in place": lambda x, picks: x.__imul__(2),
    "a function": lambda x, picks: np.median(x),
    "a conversion": lambda x, picks: np.asarray(x)[0, 0],
    "a copy": lambda x, picks: ops.total(x.T.reshape(-1)),
    "an index": lambda x, picks: ops.total(np.ones(3, np.float32)[picks]),
    "an index into an argument": lambda x, picks: ops.total(x[picks]),
    "a bound": lambda x, picks: ops.total(x[: picks[0, ...]]),
    "a computed value": lambda x, picks: float(ops.compute(np.sum, x)),
    "a looked-up value": lambda x, picks: ops.lookup(np.arange(3), picks).max(),
    "a one-hot": lambda x, picks: ops.one_hot(picks, 3)[0, 0],
    "an inference": lambda x, picks: ops.inference(ops.tanh)(x).max(),
    "a scan's input": lambda x, picks: ops.total(ops.scan(lambda h, n: h * n.max(), x, [1] * 3, picks[:, None])),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_scripted_loss_that_reads_its_batch_is_refused_at_the_first_update(model, read):
    before = ops.weights(model)
    update = ops.AdamW(model, 0.01, 0).scripted(lambda x, picks: ops.total(model(x)) * read(x, picks))
    with pytest.raises(ValueError, match="reads the values of its arguments"):
        update(ops.Rng(0).normal(3, 4), np.array([1, 0, 2]))
    np.testing.assert_equal(ops.weights(model), before)


def test_a_scripted_loss_may_take_views_of_its_batch_and_read_it_in_compute():
    def train(scripted):
        model, rng = ops.Linear(2, 3, ops.Rng(1)), ops.Rng(2)

        def loss(x, picks):
            left, right = np.split(np.swapaxes(x.T, 0, 1), 2, axis=1)
            targets = ops.compute(lambda: np.where(np.concatenate([x, x])[picks, 0] > x.mean(), picks, int(picks[0])))
            rows = [row[None] for row in right[::-1]]
            return ops.cross_entropy(model(left) + model(ops.concatenate(rows)) + np.ones_like(x[:, :1]), targets)

        optimizer = ops.AdamW(model, 0.01, 0)
        update = optimizer.scripted(loss) if scripted else partial(optimizer.minimize, loss)
        return [update(rng.normal(5, 4), rng.integers(3, 5)) for _ in range(7)]

    assert train(scripted=True) == train(scripted=False)


def test_idle_moments_reach_zero_instead_of_lingering_as_subnormals(x, model):
    optimizer = ops.AdamW(model, 0.01, 0, betas=(0.6, 0.6))
    optimizer.minimize(lambda: ops.total(model(x)))
    for _ in range(300):
        optimizer.minimize(lambda: ops.total(x))
    assert not optimizer.state()["means"].any()
    assert not optimizer.state()["squares"].any()


def test_a_diverged_loss_stops_before_the_weights_change(x, model):
    before = ops.weights(model)
    with pytest.raises(FloatingPointError, match="diverged"):
        ops.AdamW(model, 0.01, 0.1).minimize(lambda: ops.total(model(x)) * np.nan)
    np.testing.assert_equal(ops.weights(model), before)


def test_a_diverged_loss_leaves_no_gradient_for_the_next_update(x, model):
    optimizer = ops.AdamW(model, 0.01, 0.1)
    with pytest.raises(FloatingPointError):
        optimizer.minimize(lambda: ops.total(model(x)) * np.nan)
    optimizer.minimize(lambda: ops.total(model(x)))
    assert all(np.isfinite(array).all() for array in ops.weights(model).values())


def test_weights_that_do_not_fit_change_nothing(model):
    before = ops.weights(model)
    wrong = {name: array + 1 for name, array in before.items()} | {"second.bias": np.zeros(1, np.float32)}
    with pytest.raises(InputError, match=r"second\.bias"):
        ops.load_weights(model, wrong)
    np.testing.assert_equal(ops.weights(model), before)


def test_random_numbers_have_their_distributions():
    rng = ops.Rng(2**200)
    assert stats.kstest(rng.normal(50_000), "norm").pvalue > 0.01
    assert stats.kstest(rng.uniform(3, 50_000), stats.uniform(-3, 6).cdf).pvalue > 0.01
    assert stats.chisquare(np.bincount(rng.integers(17, 50_000), minlength=17)).pvalue > 0.01
    assert len({ops.Rng(seed, stream).integers(2**62, 1).item() for seed in (0, 1) for stream in "ab"}) == 4


@pytest.mark.parametrize(
    "stray",
    [
        lambda x: x.sum(),
        lambda x: x @ x.T,
        lambda x: torch.randn(3),
        lambda x: torch.add(x, x, alpha=0.3),
        lambda x: ops.total(x[:1] + x).backward(),
        lambda x: x.cfloat() * x.cfloat(),
        lambda x: x.cfloat().exp(),
    ],
    ids=["sum", "product", "random", "scaled add", "autograd's sum over a broadcast", "complex product", "complex exp"],
)
def test_strict_refuses_what_may_differ_between_cpus(x, stray):
    with pytest.raises(ops.UnportableError, match="aten"), ops.strict():
        stray(x)


def test_the_meter_counts_both_passes_and_names_the_rest(x):
    weight = torch.ones(4, 10, requires_grad=True)
    with ops.meter() as usage:
        ops.softmax(ops.linear(x, weight)).cos().backward(torch.ones(6, 10))
    assert usage.flops == 3 * 2 * 6 * 4 * 10
    assert usage.total_allocation == 4 * (3 * 6 * 10 + 6 * 4 + 4 * 10)
    assert usage.largest_allocation == usage.largest_self_allocation == 4 * (6 * 4 + 4 * 10)
    assert usage.uncounted == {"softmax", "aten.cos", "aten.sin"}


def test_a_scans_allocation_includes_its_steps(x):
    with ops.meter() as usage:
        ops.scan(ops.tanh, x.detach(), [5] * 6)
    assert usage.largest_self_allocation == x.nbytes
    assert usage.largest_allocation == usage.total_allocation > 5 * x.nbytes


def test_flush_to_zero_is_noticed():
    assert set(ops.runtime()) == {"arithmetic", "cpu_target"}
    assert torch.set_flush_denormal(True)
    try:
        with pytest.raises(ops.UnportableError, match="flush-to-zero"):
            ops.runtime()
    finally:
        torch.set_flush_denormal(False)


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[2] / "docs" / "fused-ops.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["usage"].uncounted == {"gru_gates", "cross_entropy"}
