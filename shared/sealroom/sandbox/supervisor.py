"""Starting services in their sandboxes, collecting their self-tests, and stopping them."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from sealroom.ledger.events import Barrier
from sealroom.sandbox.fork_server import STDERR, Child, ForkServer, to_json
from sealroom.sandbox.launch import SECONDS_TO_STOP, Launch
from sealroom.sandbox.needs import harmless_variables


@dataclass(frozen=True)
class Service:
    process: Child
    report: IO[bytes]

    def self_test(self) -> dict[Barrier, bool] | None:
        """Wait for which barriers held, for a worker and for the service itself. Gives None if it ended first."""
        lines = [self.report.readline() for _ in range(2)]
        return json.loads(lines[0]) | json.loads(lines[1]) if all(lines) else None


@contextlib.contextmanager
def supervised(launches: Sequence[Launch], shared: Sequence[str] = ()) -> Iterator[dict[str, Service]]:
    """Run the services, by name, from a fork server that has imported the `shared` modules and holds no secret.

    A service should stop when its standard input closes, which it does when the block ends or this process dies.
    """
    with contextlib.ExitStack() as running:
        server = ForkServer("sealroom.sandbox.launch", *shared, environment=harmless_variables())
        running.callback(server.close, SECONDS_TO_STOP + 1)
        services = {}
        for launch in launches:
            ours, theirs = os.pipe()
            report = running.enter_context(os.fdopen(ours, "rb"))
            with os.fdopen(theirs, "wb"), launch.log.open("ab") if launch.log else contextlib.nullcontext() as log:
                process = server.fork(to_json(launch), [theirs, *launch.descriptors], log.fileno() if log else STDERR)
            running.callback(process.close)
            services[launch.name] = Service(process, report)
        yield services
