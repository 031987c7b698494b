"""Plain PyTorch programs give the recorded bits on each CPU target and at any number of threads."""

import subprocess
import sys
from pathlib import Path

import pytest
from portable.targets import environment, older_targets

HERE = Path(__file__).parent
pytestmark = pytest.mark.slow


def output(*arguments, target=None):
    variables = environment(target) if target else None
    done = subprocess.run([sys.executable, *arguments], cwd=HERE, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(("target", "threads"), [(None, 1), (None, 3), *((target, 2) for target in older_targets())])
def test_everyday_programs_give_the_recorded_bits(target, threads):
    assert output("everyday.py", f"--threads={threads}", target=target).count("is as recorded") > 15


def test_a_seeded_sample_of_pytorchs_operator_tests_is_right_and_the_same_on_each_target():
    covered = int(output("sweep.py", "--entries=100", "--samples=4").splitlines()[-1].split()[0])
    assert covered > 75


def test_an_operator_on_complex_numbers_is_reported_or_the_same_on_each_target():
    assert "reported: mul (aten::mul" in output("sweep.py", "--dtype=complex64", "--samples=4")


def test_small_language_models_from_transformers_train_to_the_same_bits():
    command = "-m", "sealroom.portable", "real_programs.py", "--small", "distilgpt2", "smollm2", "bert"
    assert output(*command) == output(*command, "--threads=2", target="sse2") != ""
