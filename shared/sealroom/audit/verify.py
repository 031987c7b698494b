"""Verifying evidence offline. Nothing here needs a network, a service or torch, and no code comes from the evidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sealroom.audit import conduct, integrity, sealing
from sealroom.audit.case import Audit
from sealroom.errors import EvidenceError


class Step(NamedTuple):
    name: str
    check: Callable[[Audit], str | list[str]]
    """Raises `EvidenceError`, or says what it found, in a line or several. It may rely on every step above it."""


STEPS = (
    Step("Entries", integrity.check_entries),
    Step("Trust", integrity.check_anchors),
    Step("Artifacts", integrity.check_artifacts),
    Step("Protocol", conduct.check_protocols),
    Step("Amendments", sealing.check_amendments),
    Step("Plan", conduct.check_plan),
    Step("Sandbox", conduct.check_sandboxes),
    Step("Code", sealing.check_code),
    Step("Selection", conduct.check_selections),
    Step("Witness", sealing.check_authorizations),
    Step("Pulse", sealing.check_pulses),
    Step("Attempts", sealing.list_attempts),
    Step("Decision", conduct.check_decisions),
    Step("Nothing else", integrity.check_nothing_else),
)


def verify(
    audit: Audit, show: Callable[[Step, list[str]], object] = lambda *_: None, steps: Sequence[Step] = STEPS
) -> Audit:
    """Take each step in turn and show what it found. The first that fails raises `EvidenceError`."""
    for step in steps:
        try:
            found = step.check(audit)
        except EvidenceError as error:
            raise EvidenceError(printable(f"{step.name} failed: {error}")) from error
        show(step, [printable(line) for line in ([found] if isinstance(found, str) else found)])
    return audit


def printable(text: str) -> str:
    """Messages quote the evidence, which must not be able to move the cursor or forge a line of output."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:2000])
