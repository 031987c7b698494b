import os
from pathlib import Path
from unittest.mock import patch

import pytest
from filelock import FileLock
from harness import TOY_PATH, sealroom
from hypothesis import settings
from project import Project

from sealroom._base.encoding import sha256

os.environ["PYTHONPATH"] = str(TOY_PATH)  # Installs the toy study for every process that a test starts.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def _own_environment():
    """Sealroom passes settings to its children in the environment. One test file's must not reach the next."""
    with patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def public_data():
    """The folder of public test vectors. docs/contributing.md lists them."""
    named = os.environ.get("SEALROOM_TEST_DATA")
    folder = Path(named or Path(__file__).resolve().parents[2] / "shared" / "data").resolve()
    if not folder.is_dir():
        stop = pytest.fail if named or os.environ.get("CI") == "true" else pytest.skip
        stop(f"the public test files are not in {folder}. Set SEALROOM_TEST_DATA, as docs/contributing.md explains.")
    return folder


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, make)` is a folder that `make` fills, once for all tests: never change it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder_for(name, make):
        folder = root / f"run-{sha256(repr(name).encode())[:12]}"
        with FileLock(folder.with_suffix(".lock")):
            if not folder.with_suffix(".done").exists():
                make(folder)
                folder.with_suffix(".done").touch()
        return folder

    return folder_for


@pytest.fixture(scope="session")
def shared_run(made_once):
    """`shared_run(protocol, *options)` is a finished run's folder."""
    return lambda *arguments: made_once(arguments, lambda folder: sealroom("run", *arguments, "--dir", folder))


@pytest.fixture
def finished(made_once, tmp_path):
    """A copy of the plain study with a finished run of it."""
    return Project(tmp_path, like=made_once("the plain study", lambda folder: Project(folder).run()))
