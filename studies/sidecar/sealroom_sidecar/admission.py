"""What must be there before a run starts, and the verified GO without which it is only exploratory."""

import io
from importlib.util import find_spec
from pathlib import Path

from sealroom.audit.bundle import Bundle
from sealroom.audit.case import Audit
from sealroom.audit.verify import verify
from sealroom.errors import EvidenceError, InputError
from sealroom.files import Files
from sealroom_sidecar.model_folder import check_shape
from sealroom_sidecar.protocol import SidecarProtocol

_NEEDED = "the sidecar needs the bundle of a canonical acw run whose verdict is GO"


def check_inputs(protocol: SidecarProtocol, inputs: Files) -> None:
    if find_spec("transformers") is None:
        raise InputError("the sidecar needs transformers. Install its extra: pip install 'sealroom[sidecar]'")
    if len(inputs) > 1:
        raise InputError(f"the sidecar takes one --input, the bundle of an acw run, but got {len(inputs)}")
    check_shape(protocol.model)


def bar_to_standing(protocol: SidecarProtocol, inputs: Files) -> str | None:
    if len(inputs) != 1:
        return f"{_NEEDED} as its one --input"
    [(name, data)] = inputs.items()
    try:
        decision = verify(Audit(Bundle(Path(name), io.BytesIO(data)))).revisions[-1].decision
    except EvidenceError as error:
        return f"{_NEEDED}, and {name} does not verify ({error})"
    assert decision, "verify refuses a run that has none"
    if (decision.study, decision.standing, decision.verdict) == ("acw", "canonical", "GO"):
        return None
    return f"{_NEEDED}, and {name} holds {decision.verdict} ({decision.standing} run of {decision.study})"
