"""The PyTorch back end as its users meet it: the context manager, the command, and what is reported."""

import math
import os
import re
import subprocess
import sys
import threading
from functools import partial
from itertools import product
from pathlib import Path

import pytest
import torch
from scipy import stats
from torch import distributions, nn

from sealroom._base import portable_mode
from sealroom.portable import UnportableError, backend

UNCOVERED = {
    "aten::_fft_r2c": lambda x: torch.fft.rfft(x),
    "aten::_linalg_svd": lambda x: torch.linalg.svd(x),
    "aten::i0": lambda x: torch.i0(x.long(), out=torch.empty(0)),
    "aten::i0_": lambda x: x.clone().i0_(),
    "aten::sin": lambda x: (x * 1e20).sin(),
    "aten::add": lambda x: torch.add(x.cfloat(), x, alpha=3),
    "aten::abs": lambda x: x.cfloat().abs(),
    "aten::mul": lambda x: x.cfloat() * x.cfloat(),
    "aten::mul_": lambda x: x.cdouble().mul_(0.1 + 0.7j),
    "aten::div": lambda x: x / (0.1 + 0.7j),
    "aten::div_": lambda x: x.cfloat().div_(x, rounding_mode=None),
    "aten::neg": lambda x: -x.cfloat(),
    "aten::scatter": lambda x: x.cfloat().scatter(0, x.argsort(0), 0.1 + 0.7j, reduce="multiply"),
    "aten::sum": lambda x: x.sum(dtype=torch.complex64),
    "aten::_to_sparse": lambda x: x.to_sparse(),
    "aten::quantize_per_tensor": lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
    "aten::kaiser_window": lambda x: torch.kaiser_window(9),
}


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", UNCOVERED)
def test_an_uncovered_operator_is_refused_or_noted_by_name(name):
    x = torch.rand(3, 3)
    with backend.enabled(), pytest.raises(UnportableError, match=f"(?s){name} on .*test_backend.py, line .*lambda x"):
        UNCOVERED[name](x)
    with backend.enabled(strict=False) as names:
        result = UNCOVERED[name](x)
    assert name in names
    assert str(result) == str(UNCOVERED[name](x))


def test_a_sparse_tensor_made_earlier_is_watched_too():
    sparse = torch.eye(3).to_sparse()
    with backend.enabled(), pytest.raises(UnportableError):
        sparse @ torch.ones(3, 3)


def test_other_threads_and_backward_passes_are_watched():
    x = torch.rand(4, requires_grad=True)
    y = torch.i0(x).sum()
    with backend.enabled(strict=False) as names:
        thread = threading.Thread(target=y.backward)
        thread.start()
        thread.join()
    assert names == {"aten::special_i1"}


def test_leaving_the_context_restores_stock_pytorch():
    def state():
        torch.manual_seed(0)
        return torch.randn(5).tolist(), torch.backends.mkldnn.enabled, dict(os.environ)

    before = state()
    with backend.enabled():
        inside = state()
        with backend.enabled(strict=False):
            torch.fft.rfft(torch.ones(4))
        assert state() == inside != before
    assert state() == before


def test_a_program_cannot_turn_on_flush_to_zero_and_a_library_that_does_is_caught():
    with backend.enabled():
        assert not torch.set_flush_denormal(True)
        assert torch.tensor(1e-38) / 8 > 0
    try:
        with pytest.raises(UnportableError, match="flush-to-zero"), backend.enabled():
            torch._C.set_flush_denormal(True)
    finally:
        torch.set_flush_denormal(False)


def test_the_operators_of_a_library_that_is_loaded_later_are_reported(monkeypatch):
    with torch.library._scoped_library("extension", "DEF") as library:

        def load(_):
            library.define("twice(Tensor x) -> Tensor")
            library.impl("twice", lambda x: 2 * x, "CPU")

        with backend.enabled(strict=False) as names:
            monkeypatch.setattr("ctypes.CDLL", load)
            torch.ops.load_library("extension.so")
            assert torch.ops.extension.twice(torch.ones(1)) == 2
    assert names == {"extension::twice"}


def test_the_operators_of_a_library_that_was_loaded_earlier_are_reported():
    with torch.library._scoped_library("earlier", "DEF") as library:
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: 2 * x, "CPU")
        with backend.enabled(strict=False) as names:
            assert torch.ops.earlier.twice(torch.ones(1)) == 2
    assert names == {"earlier::twice"}


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_nearest_exact_resizing_reads_the_pixels_that_its_gradient_credits(axes):
    """Stock's forward pass breaks some ties otherwise, on CPUs that fuse a multiply-add."""
    with backend.enabled():
        for inputs, outputs in product(range(2, 30, 4), range(1, 50, 2)):
            x = torch.arange(float(inputs)).view(1, 1, *[1] * (axes - 1), -1).requires_grad_()
            y = nn.functional.interpolate(x, [130] * (axes > 1) + [1] * (axes > 2) + [outputs], mode="nearest-exact")
            (uses,) = torch.autograd.grad(y.sum(), x)
            assert uses.flatten().tolist() == y.long().flatten().bincount(minlength=inputs).tolist()


def test_the_manuals_example_runs():
    manual = (Path(__file__).parents[2] / "docs" / "portable.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0], names := {})
    assert names["layer"].weight.grad is not None


def test_autocast_does_not_reach_inside_a_replaced_operator():
    with backend.enabled():
        matrix, vector = torch.randn(5, 5), torch.randn(5)
        with torch.autocast("cpu"):
            inside = torch.addmv(vector, matrix, vector)
        assert inside.equal(torch.addmv(vector, matrix, vector))


def test_compiled_functions_run_as_plain_ones():
    with backend.enabled():
        x = torch.randn(99)
        assert torch.compile(lambda x: (x * 3).exp() + x)(x).equal((x * 3).exp() + x)


@pytest.mark.parametrize(
    "expression",
    [
        "i + 2, 2 - i, i + 0.5, i.add(i, alpha=3), i.sqrt(), i**2, 2**i, 2.0**i, i.sum(), i.sum(dtype=torch.float64)",
        "(i > 1) + True, (i > 1).sum(), i.to(torch.uint8) - 3, i @ i, i.clone().add_(1), i.prod(), i.cumsum(0).exp()",
        "x + i, x + x.double(), x + x[0].double(), x[0] + x[0].double(), x.half() + x, x.half() + x[0], x**i, i**x",
        "x.sum(dtype=torch.int64), x.mean(dtype=torch.float64), x.half().softmax(0, torch.float32), x.double().mean()",
        "x.half().exp_(), x.bfloat16().add_(x, alpha=2), x.double().lerp_(x.double(), 0.3), x.half().add_(0.1)",
        "torch.exp(x, out=torch.empty(0).double()), torch.add(i, i, out=x.clone()), torch.sum(x, 0, out=i[0].clone())",
        "x.exp().resize_(2), x.clone().exp_().resize_(2, 2), x[:0].exp(), x[:0].sum(), x[0].softmax(0), x[::2].log()",
        "torch.arange(0, 1, 0.1), torch.arange(5), torch.linspace(0, 7, 4, dtype=torch.int64), torch.logspace(0, 2, 3)",
    ],
)
def test_dtypes_and_overloads_behave_as_in_stock_pytorch(expression):
    names = {"torch": torch, "i": torch.arange(1, 5), "x": torch.tensor([0.3, 1.1, 2.7, 4.0])}
    with backend.enabled():
        ours = eval(expression, names)
    torch.testing.assert_close(ours, eval(expression, names))


@pytest.mark.parametrize("kind", ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64"])
def test_products_and_quotients_with_a_python_number_keep_stock_pytorchs_bits(kind):
    values = torch.linspace(0.7, 250, 40).to(getattr(torch, kind))
    operators = [torch.mul, torch.div, *(partial(torch.div, rounding_mode=mode) for mode in ("floor", "trunc"))]
    operators += [lambda x, y: x.clone().mul_(y), lambda x, y: torch.div(x, y, out=torch.empty(0, dtype=x.dtype))]

    def results():
        for operator, x, number in product(operators, (values, values[5]), (True, 3, 257, -0.1, 1e-6, 2**63)):
            for operands in ((x, number), (number, x), (number, 7)):
                try:
                    yield operator(*operands)
                except (RuntimeError, AttributeError):  # The dtypes do not allow it, or the first is no tensor.
                    yield None

    with backend.enabled():
        ours = list(results())
    pairs = [(x, y) for x, y in zip(ours, results(), strict=True) if y is not None]
    assert len(pairs) > len(ours) / 3
    torch.testing.assert_close(*zip(*pairs, strict=True), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    "statement",
    [
        "x @ x[:2]",
        "x[None] @ x[:, None].double()",
        "x[None] @ i[:, None]",
        "i[None] @ x[:, None]",
        "torch.conv1d(x[None], i[None, None])",
        "torch.layer_norm(x, [4], i)",
        "i.add_(x)",
        "i.exp_()",
        "x[:1].add_(x)",
        "torch.exp(x, out=i)",
        "i.mean()",
        "x.uniform_(2, 1)",
        "x.bernoulli_(2)",
        "x.double().sum(3)",
        "torch.linalg.cholesky(-torch.eye(2))",
        "torch.nn.functional.binary_cross_entropy(x, x)",
    ],
)
def test_bad_arguments_get_the_error_that_stock_pytorch_gives(statement):
    def message():
        with pytest.raises((RuntimeError, IndexError)) as caught:
            exec(statement, {"torch": torch, "i": torch.arange(4), "x": torch.arange(4.0)})
        return caught.type, str(caught.value)

    with backend.enabled():
        ours = message()
    assert ours == message()


FUNCTIONS = "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"


@pytest.mark.parametrize("name", [*FUNCTIONS.split(), "erf", "erfc", "erfinv", "lgamma", "digamma", "atan2", "pow"])
def test_functions_are_accurate_over_their_whole_range(name):
    generator = torch.Generator().manual_seed(0)
    sizes = torch.cat([torch.logspace(-44, 8, 500), torch.rand(500, generator=generator) * 30]).double()
    edges = torch.tensor([0, 0.5, 1, 2, 3, 88.7, 103, 1000, math.inf, math.nan]).double()
    x = torch.cat([sizes, edges, -sizes[sizes < 1e4], -edges])
    arguments = (x[::9, None], torch.cat([x[::40], edges, -edges])) if name in ("atan2", "pow") else (x,)
    function = getattr(torch, name)
    with backend.enabled():
        wide, narrow = function(*arguments), function(*(x.float() for x in arguments))
    floor = 1e-10 if name.endswith("gamma") else 1e-300  # Those two have zeros that are found by subtraction.
    torch.testing.assert_close(wide, function(*arguments), rtol=2e-13, atol=floor, equal_nan=True)
    expected = function(*(x.float().double() for x in arguments)).float()
    torch.testing.assert_close(narrow, expected, rtol=6e-7 if name == "tanh" else 1.2e-7, atol=3e-45, equal_nan=True)


def test_draws_follow_the_seed_and_the_callers_generator():
    def draws(generator=None):
        x = torch.ones(7)
        functions = torch.poisson, torch._standard_gamma, torch.normal, lambda x, **kw: torch.bernoulli(x / 2, **kw)
        fills = torch.Tensor.uniform_, torch.Tensor.normal_, torch.Tensor.exponential_, torch.Tensor.bernoulli_
        return torch.stack([function(x.clone(), generator=generator) for function in (*functions, *fills)])

    with backend.enabled():
        torch.manual_seed(5)
        first, state, second = draws(), torch.get_rng_state(), draws()
        torch.set_rng_state(state)
        assert draws(torch.Generator().manual_seed(5)).equal(first)
        assert draws().equal(second)
        assert not first.equal(second)


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda x: x.uniform_(-1, 3), stats.uniform(-1, 4)),
        (lambda x: x.normal_(1, 2), stats.norm(1, 2)),
        (lambda x: (y := x[1:].normal_())[:20_000].add(y[20_000:40_000]), stats.norm(0, math.sqrt(2))),
        (lambda x: x.double().exponential_(3), stats.expon(scale=1 / 3)),
        (lambda x: x.cauchy_(1, 2), stats.cauchy(1, 2)),
        (lambda x: x.log_normal_(0, 0.5), stats.lognorm(0.5)),
        (nn.init.trunc_normal_, stats.truncnorm(-2, 2)),
        *[(lambda x, a=a: distributions.Gamma(x * a, 1).sample(), stats.gamma(a)) for a in (0.2, 1, 40)],
        (lambda x: distributions.Beta(x * 0.7, x * 3).sample(), stats.beta(0.7, 3)),
        (lambda x: x.bernoulli_(0.3), stats.bernoulli(0.3)),
        (lambda x: x.bool().bernoulli_(x * 0.3), stats.bernoulli(0.3)),
        (lambda x: x.long().geometric_(0.2), stats.geom(0.2)),
        *[(lambda x, rate=rate: torch.poisson(x * rate), stats.poisson(rate)) for rate in (3, 20, 5000)],
        *[(lambda x, n=n: torch.binomial(x * n, x * 0.3), stats.binom(n, 0.3)) for n in (9, 18, 5000)],
    ],
)
def test_draws_have_the_right_distribution(draw, expected):
    with backend.enabled():
        torch.manual_seed(0)
        draws = draw(torch.ones(40_002)).double()
    points = draws.unique()[:, None][:: 1 + len(draws.unique()) // 500]
    gap = abs((draws <= points).double().mean(1).numpy() - expected.cdf(points[:, 0].numpy())).max()
    assert gap < 2 / math.sqrt(len(draws))  # Kolmogorov's bound, at a level of 0.0007.


def test_uniform_draws_in_bfloat16_stay_below_one():
    with backend.enabled():
        assert torch.rand(9999, dtype=torch.bfloat16).max() < 1


def test_gamma_and_beta_draws_have_the_slopes_of_their_quantiles():
    levels, shapes = torch.linspace(0.001, 0.999, 9).double()[:, None], torch.tensor([0.3, 1, 7, 300]).double()
    for quantile, slope in (
        (stats.gamma.ppf, lambda x, a: torch._standard_gamma_grad(a, x)),
        (partial(stats.beta.ppf, b=2.5), lambda x, a: torch._dirichlet_grad(x, a, a + 2.5) * (1 - x)),
    ):
        x, above, below = (torch.tensor(quantile(levels, shapes + step)) for step in (0, 1e-5, -1e-5))
        with backend.enabled():
            ours = slope(x, shapes.expand_as(x))
        torch.testing.assert_close(ours, (above - below) / 2e-5, rtol=1e-5, atol=0)


@pytest.mark.parametrize("kind", ["Adam", "AdamW", "Adagrad", "SGD"])
def test_fused_optimizers_step_as_stock_ones_do(kind):
    def trained():
        weight, options = nn.Parameter(torch.arange(9.0)), {"momentum": 0.9} if kind == "SGD" else {}
        optimizer = getattr(torch.optim, kind)([weight], 0.1, weight_decay=0.1, fused=True, **options)
        scaler = torch.amp.GradScaler("cpu")
        for step in range(5):
            optimizer.zero_grad()
            scaler.scale(weight.square().sum() * (math.inf if step == 2 else 1)).backward()
            scaler.step(optimizer)
            scaler.update()
        return weight

    with backend.enabled():
        ours = trained()
    torch.testing.assert_close(ours, trained())


SCRIPT = """
import subprocess, sys
import torch
import neighbour

torch.manual_seed(0)
print(__name__, sys.argv[1:], torch.randn(3).tolist(), flush=True)
if "child" not in sys.argv:
    subprocess.run([sys.executable, __file__, "child"])
    torch.fft.rfft(torch.ones(4))
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", [["work/train.py"], ["-m", "train"]])
def test_the_command_runs_a_program_and_its_child_processes(tmp_path, how):
    (folder := tmp_path / "work").mkdir()
    (folder / "train.py").write_text(SCRIPT)
    (folder / "neighbour.py").touch()
    done = python("-m", "sealroom.portable", *how, "--help", cwd=folder if "-m" in how else tmp_path)
    with backend.enabled():
        draws = torch.randn(3, generator=torch.Generator().manual_seed(0)).tolist()
    assert done.stdout == f"__main__ ['--help'] {draws}\n__main__ ['child'] {draws}\n"
    assert done.returncode == 1
    assert "aten::_fft_r2c on float32 is not covered" in done.stderr
    assert done.stderr.endswith("train.py, line 10: torch.fft.rfft(torch.ones(4))\n")


JOBS = """
import subprocess, sys
from pathlib import Path
from sealroom._base.portable_mode import watch_job

use = watch_job("on", Path(sys.argv[1], "first"))
print(use.used, use.uncovered, "torch" in sys.modules)
subprocess.run([sys.executable, "-c", "import torch; torch.fft.rfft(torch.randn(4))"])
print(use.used, use.uncovered)

use = watch_job("on", Path(sys.argv[1], "second"))
from sealroom import portable
import torch
print(use.used, torch.randn(1).numel(), use.used)

use = watch_job("off", Path(sys.argv[1], "third"))
torch.fft.rfft(torch.randn(4))
print(use.used, use.uncovered)
"""


@pytest.mark.slow
def test_a_job_is_told_what_torch_did_in_it_and_in_its_children(tmp_path):
    done = python("-c", JOBS, str(tmp_path))
    assert done.stdout.splitlines() == ["False [] False", "True ['aten::_fft_r2c']", "False 1 True", "False []"], done


@pytest.mark.parametrize(
    ("source", "expected"),
    [("from torch import nn", True), ("def f():\n    import transformers", True), ("import json, scipy.stats", False)],
)
def test_code_that_may_use_torch_is_recognized(source, expected):
    assert portable_mode.may_use_torch([source]) == expected


def test_a_shipped_study_in_an_installed_wheel_does_not_count_as_using_torch(monkeypatch):
    monkeypatch.setattr("importlib.metadata.packages_distributions", lambda: {"sealroom_compare": ["sealroom"]})
    assert not portable_mode.may_use_torch(["from sealroom_compare import plan"])
