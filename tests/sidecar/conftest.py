import pytest
from sidecar.tiny import dataset_of, protocol_for, save_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("tiny model"))


@pytest.fixture(scope="session")
def protocol(model):
    return protocol_for(model)


@pytest.fixture(scope="session")
def dataset(protocol):
    return dataset_of(protocol)
