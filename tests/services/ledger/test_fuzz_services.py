"""Generated calls to all six services, each signed by a role that may make it, so that it gets past the gate."""

import contextlib
import json
import runpy
import socket
from unittest.mock import Mock

import pytest
import uvicorn
from harness import running_services
from services.ledger.fuzzing import fuzz
from services.ledger.rig import Rig

from sealroom.ledger.entries import Statement
from sealroom.ledger.policy import POLICY, ROLES, SERVICES
from sealroom.service.ledger_client import LedgerFollower
from sealroom.service.messages import CellRequest
from sealroom.service.peer import local_client
from sealroom_cli.run.conductor import Conductor
from sealroom_cli.run.request import RunRequest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    """A run whose first fit has its data and may ask the oracle."""
    with running_services(tmp_path_factory.mktemp("fuzzed")) as services:
        addresses = services.launcher.addresses_for("conductor")
        Conductor(services.identity("conductor"), addresses, services.folder.stored).open(
            RunRequest.read("toy", [], []).with_source(None)
        )
        generator = services.peer("conductor", "generator")
        generator.post("/generate", CellRequest(ids=("pilot/0",)))
        generator.post("/release", CellRequest(ids=("pilot/0/asker",)))
        yield services


def openapi_of(service, folder, monkeypatch):
    """A service does not publish its document, so start it here as far as the moment when it would listen."""
    Rig(folder)
    nowhere = f"unix:{folder}/nobody"
    settings = {"HOME": folder / service, "PUBLIC_KEYS": folder / "keys", "STANDINS": nowhere}
    settings["SOCKET_FD"] = socket.socket(socket.AF_UNIX).detach()
    for name, value in (settings | {"PEERS": json.dumps(dict.fromkeys(ROLES, nowhere))}).items():
        monkeypatch.setenv(f"SEALROOM_{name}", str(value))
    apps = []
    monkeypatch.setattr(uvicorn, "Config", lambda app, *_, **__: apps.append(app))
    monkeypatch.setattr(uvicorn, "Server", Mock())
    runpy.run_module(f"sealroom_{service}", run_name="__main__")
    return apps[0].openapi()


@pytest.mark.parametrize("service", SERVICES)
def test_no_generated_call_gets_a_5xx(services, service, tmp_path, monkeypatch):
    document = openapi_of(service, tmp_path, monkeypatch)
    routes = {f"{method.upper()} {path}" for path, methods in document["paths"].items() for method in methods}
    assert routes == POLICY[service].keys()
    if "PUT /artifacts" in routes:
        binary = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
        document["paths"]["/artifacts"]["put"]["requestBody"] = {"content": binary, "required": True}

    def caller(route):
        return services.identity(POLICY[service][route].callers[0])

    def prepare(route, body):
        """Chance would never find a statement's signature, or the fit that may ask."""
        with contextlib.suppress(LookupError, TypeError, ValueError):
            if route == "POST /entries":
                statement = Statement(**body["statements"][0]["statement"] | {"role": caller(route).role})
                return body | {"statements": [caller(route).sign_statement(statement).model_dump(mode="json")]}
            if route == "POST /answer":
                return body | {"fit": "pilot/0/asker/1", "revision": 0}
        return body

    def sign(request):
        caller(f"{request.method} {request.url.path}").sign_call(request, service)

    with local_client(services.launcher.address(service)) as client:
        statuses = fuzz(document, client, prepare, sign)
    assert 409 in statuses
    assert not statuses.keys() & {401, 403}
    LedgerFollower(services.peer("adjudicator", "ledger"), read=None).catch_up()  # All that was logged can be read.


@pytest.mark.parametrize("row", ["1e999", "NaN", r'"\ud800"', "[" * 230 + "]" * 230])
def test_a_query_with_no_canonical_form_is_a_4xx(services, row):
    body = f'{{"revision": 0, "fit": "pilot/0/asker/2", "round": 0, "query": {{"row": {row}}}}}'
    with local_client(services.launcher.address("oracle")) as client:
        request = client.build_request("POST", "/answer", content=body, headers={"content-type": "application/json"})
        services.identity("trainer").sign_call(request, "oracle")
        assert client.send(request).status_code in (409, 422)
