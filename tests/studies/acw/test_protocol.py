import re
import subprocess
import sys

import pytest
from studies.acw.bench import load_protocol

from sealroom._base.encoding import json_bytes
from sealroom._base.errors import InputError
from sealroom.study.protocol import view_of
from sealroom_acw.study import ACW


def test_the_frozen_sizes_add_up_to_the_preregistered_totals(frozen):
    assert frozen.labels_by_round == [8192 + 4096 * r for r in range(13)]
    assert frozen.training.updates_by_round(frozen.curriculum.rounds) == [200] * 12 + [1000]
    assert frozen.budgets["labels"].per_fit == 57_344
    assert frozen.budgets["state_labels"].per_fit == 3 * frozen.histories.train_states


def test_the_trainer_sees_no_seed(frozen):
    view = json_bytes(view_of(frozen, ACW.trainer_view))
    assert b"seed" not in view
    assert b"20260716" not in view


@pytest.mark.parametrize(
    "setting",
    [
        "histories.train=100",
        "histories.evaluation=20480",
        "histories.depths=[8, 16, 32, 64, 65, 640]",
        "histories.train_depth=3",
        "training.final_updates=0",
        "training.learning_rate=1",
        "curriculum.rounds=2",
        "domain.field_size=5",
        "domain.dimension=2",
        "domain.hidden_basis=false",
        "seeds.development=[1, 2, 3, 4]",
    ],
)
def test_one_setting_is_enough(frozen, setting):
    assert load_protocol("acw", setting) != frozen


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("histories.depths=[8, 32, 65]", "evaluation.primary_depth: depth 64 is not in histories.depths"),
        ("histories.depths=[16, 32, 64, 65]", "thresholds.gate.depth: depth 8"),
        ("histories.depths=[64, 8]", "histories: depths must ascend"),
        ("histories.train=0", "histories.train: Input should be greater than or equal to 2"),
        ("histories.train=true", "histories.train: Input should be a valid integer"),
        ("histories.evaluation=500000", "the limit is 50,000,000"),
        ("histories.train_percent=90", "leave at least 1 percent"),
        ("domain.field_size=15", "domain.field_size: must be a prime"),
        ("domain.field_size=3", "public_queries and new_queries of at most 26"),
        ("domain.dimension=5", "the limit is 131,072"),
        ("curriculum.rounds=23", "domain.public_queries = 24"),
        ("confirmation.domains=1", "thresholds.confirmation_domains"),
        ("affine_control.dimensions=[4]", "affine_control.dimensions: dimension 4"),
        ("architecture.acw_hidden=5000", "architecture.acw_hidden: the limit is 4,096"),
        ("seeds.development=[1, 1]", "seeds.development: 1 is given twice"),
        ("seeds.development=[2026071600]", "seeds.pilot cannot be one of seeds.development"),
        ("thresholds.primary=90", "thresholds.primary"),
        ("arms=[{name='acw', role='treatment'}]", "exactly one arm must have the role gate"),
        ("budgets={}", "budgets.labels: this key is required"),
        ("budgets.labels.total=3096575", "budgets.labels.total: 3096575 is too small"),
    ],
)
def test_a_bad_setting_is_refused_by_name(setting, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_protocol("acw", setting)


@pytest.mark.parametrize("setting", ["histories.train=40960", "curriculum.rounds=20", "domain.dimension=4"])
def test_a_larger_size_names_every_budget_that_must_follow(setting):
    with pytest.raises(InputError) as refusal:
        load_protocol("acw", setting)
    advice = re.findall(r"(budgets\.\S+): .* at least (\d+)", str(refusal.value))
    assert load_protocol("acw", setting, *map("=".join, advice))


def imported_by(*modules):
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split())


def test_what_services_import_needs_neither_torch_nor_numba():
    modules = [name.partition(":")[0] for name in (ACW.plan, ACW.select, ACW.decide, ACW.answer)]
    assert not imported_by("sealroom_acw.study", *modules) & {"torch", "numba"}


@pytest.mark.slow
def test_the_trainer_loads_no_code_that_knows_the_truth():
    truth = {"algebra", "checks", "data", "oracle", "schedule", "score"}
    loaded = imported_by("sealroom_acw.study", "sealroom_acw.fit")
    assert not loaded & {f"sealroom_acw.{name}" for name in truth}
