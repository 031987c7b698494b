from types import MappingProxyType

import pytest
from audit.bundles import unzipped
from audit.forgery import Forgery
from harness import sealroom


@pytest.fixture(scope="session")
def run(shared_run):
    return shared_run("toy")


@pytest.fixture(scope="session")
def bundle(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "toy.zip"
    path.with_name("trust.txt").write_text(sealroom("export", run, "-o", path).stdout, encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def trust(bundle):
    """What `export` printed."""
    return bundle.with_name("trust.txt")


@pytest.fixture(scope="session")
def members(bundle):
    return MappingProxyType(unzipped(bundle))


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """One file that a property test overwrites for each example."""
    return tmp_path_factory.mktemp("scratch") / "example"


@pytest.fixture
def forgery(run):
    return Forgery(run)
