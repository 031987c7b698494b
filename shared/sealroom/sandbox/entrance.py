"""`python -m sealroom.sandbox.entrance PLAN REPORT_FD` confines itself, tries the walls, and then becomes a role."""

import json
import os
import runpy
import sys
from pathlib import Path

from sealroom.canonical import Frozen
from sealroom.sandbox.canary import Targets, try_all
from sealroom.sandbox.grant import Grant, confine


class Plan(Frozen):
    module: str
    grant: Grant
    targets: Targets
    worker_grant: Grant
    worker_targets: Targets

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(self.model_dump(), default=str))  # Pydantic's JSON takes only UTF-8 paths.


def _enter(plan: Plan, report: int) -> None:
    """Writes a line of JSON to `report` for a worker's canary, and one for the role's."""
    confine(plan.grant)
    if (worker := os.fork()) == 0:
        confine(plan.worker_grant)
        _report(report, plan.worker_targets)
        os._exit(0)
    if os.waitpid(worker, 0)[1]:
        sys.exit("the worker's canary did not finish")
    _report(report, plan.targets)
    os.close(report)


def _report(descriptor: int, targets: Targets) -> None:
    os.write(descriptor, json.dumps(try_all(targets)).encode() + b"\n")


if __name__ == "__main__":
    plan = Plan.model_validate(json.loads(Path(sys.argv[1]).read_text()))
    _enter(plan, int(sys.argv[2]))
    runpy.run_module(plan.module, run_name="__main__")
