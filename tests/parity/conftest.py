import pytest

from sealroom_cli.intent import Intent


@pytest.fixture(scope="session")
def protocol():
    return Intent.read("parity", [], []).protocol


@pytest.fixture(scope="session")
def round3(public_data):
    return public_data / "parity" / "round3.csv"
