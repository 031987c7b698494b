"""What must be there before a run starts, and the verified GO without which it is only exploratory."""

import shlex
from importlib.util import find_spec
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, PositiveInt, ValidationError

from sealroom.audit.verified import verified_evidence
from sealroom.author import (
    Evidence,
    EvidenceError,
    Files,
    InputError,
    Protocol,
    differing_keys,
    installed_protocol,
    model_path,
    problems,
)
from sealroom_sidecar.protocol import HEAD_WIDTH, WIDTH, BaseSettings, SidecarProtocol

_NEEDED = "the sidecar needs the bundle of a canonical acw run whose verdict is GO"
# A GO may come from another method, at another site. Every other key is the task or a threshold.
_METHOD = ("title", "amendments", "training", "architecture", "new_reader")
# Except this method, which infers states and trains the packet on them. A GO must come from answers alone.
_SUPERVISES_THE_PACKET = "reader_first"
_SITE = ("provenance", "sandbox", "fit_resources", "confirmation.delay_hours", "confirmation.publishing_hours")


def check_inputs(protocol: SidecarProtocol, inputs: Files) -> None:
    if find_spec("transformers") is None:
        raise InputError("the sidecar needs transformers. Install its extra: pip install 'sealroom[sidecar]'")
    if len(inputs) > 1:
        raise InputError(f"the sidecar takes one --input, the bundle of an acw run, but got {len(inputs)}")
    check_model(protocol)


def bar_to_standing(protocol: SidecarProtocol, inputs: Files) -> str | None:
    if len(inputs) != 1:
        return f"{_NEEDED} as its one --input"
    [(name, data)] = inputs.items()
    try:
        with verified_evidence(Path(name), data) as evidence:
            fault = objection(evidence, installed_protocol("acw", "acw"))
    except EvidenceError as error:
        fault = f"does not verify ({error})"
    return fault and f"{_NEEDED}, and {name} {fault}"


def objection(evidence: Evidence, preregistered: Protocol) -> str | None:
    """Why this verified evidence is not a canonical GO on the preregistered task, if it is not."""
    decision = evidence.decision
    assert decision, "verify refuses a run that has none"
    if (decision.study, decision.standing, decision.verdict) != (preregistered.study, "canonical", "GO"):
        return f"holds {decision.verdict} ({decision.standing} run of {decision.study})"
    return unfit_protocol(evidence.protocol, preregistered)


def unfit_protocol(protocol: Protocol, preregistered: Protocol) -> str | None:
    """Why not even a canonical GO under this protocol would do, if it would not."""
    if protocol.model_dump().get("training", {}).get(_SUPERVISES_THE_PACKET):
        return f"supervises the packet with inferred states (training.{_SUPERVISES_THE_PACKET}), as acw-inferred does"
    if keys := departures(protocol, preregistered):
        return f"has another task or other thresholds than were preregistered, in {', '.join(keys)}"
    return None


def departures(protocol: Protocol, preregistered: Protocol) -> list[str]:
    keys = differing_keys(protocol.model_dump(mode="json"), preregistered.model_dump(mode="json"))
    return [key for key in keys if not any(f"{key}.".startswith(f"{free}.") for free in (*_METHOD, *_SITE))]


class _Shape(BaseModel):
    width: int = Field(validation_alias=AliasChoices("hidden_size", "n_embd"))
    heads: PositiveInt = Field(validation_alias=AliasChoices("num_attention_heads", "n_head"))
    head_dim: int | None = None


def check_model(settings: BaseSettings) -> None:
    folder = model_path(settings.model)
    if settings.adapter:  # It runs only in the workers, which check the shape.
        if not (folder / settings.adapter).is_file():
            raise InputError(f"there is no adapter {settings.adapter} in the model's folder, {folder}")
        return
    if not (config := folder / "config.json").is_file():
        raise InputError(
            f"there is no model in {folder}: it has no config.json. Name another folder as `model`, or fetch one:\n"
            f"  hf download HuggingFaceTB/SmolLM2-135M --local-dir {shlex.quote(str(folder))}"
        )
    try:
        shape = _Shape.model_validate_json(config.read_bytes())
    except ValidationError as error:
        raise InputError(f"{config} does not give a transformer's shape: {problems(error.errors())[0]}") from error
    if (found := (shape.width, shape.head_dim or shape.width // shape.heads)) != (WIDTH, HEAD_WIDTH):
        raise InputError(settings.wrong_shape(*found))
    if not any(folder.glob("*.safetensors")):
        raise InputError(f"{folder} has no .safetensors file. Other formats can run code, so they are never loaded.")
