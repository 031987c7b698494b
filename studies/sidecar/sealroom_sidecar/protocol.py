"""The sidecar's protocol. The files in protocols/ say what each value means."""

from string import Template
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, StringConstraints, model_validator

from sealroom.author import (
    Access,
    ConfirmationRules,
    Frozen,
    InputError,
    ModelPath,
    Protocol,
    Share,
    encode,
    file_sha256,
    model_path,
    model_sha256,
    sha256,
)

REGISTERS, SYMBOLS = 4, 17
WIDTH, HEAD_WIDTH = 576, 64
KINDS = 2 * REGISTERS
"""Of question: each dial is asked plainly, and in a code."""
_READ_BY_TRANSFORMERS = (".safetensors", ".json", ".txt", ".model")  # Weights, configuration and any vocabulary.


def _slots(*names: str) -> AfterValidator:
    def check(text: str) -> str:
        slots = [slot["named"] or slot["braced"] for slot in Template.pattern.finditer(text) if not slot["escaped"]]
        if sorted(map(str, slots)) != sorted(names):
            raise ValueError(f"it must hold {' and '.join(f'${name}' for name in names)} once, and no other $")
        return text

    return AfterValidator(check)


def _one_for_each_symbol(words: str) -> str:
    if not len(words.split()) == len(set(words.split())) == SYMBOLS:
        raise ValueError(f"it must be {SYMBOLS} different words, with spaces between them")
    return words


Text = Annotated[str, StringConstraints(min_length=1, max_length=2000)]
Words = Annotated[Text, AfterValidator(_one_for_each_symbol)]
Depth = Annotated[int, Field(ge=0, le=256)]
Passages = Annotated[tuple[Annotated[Text, StringConstraints(pattern=r"\S\s+\S")], ...], Field(min_length=1)]


class Dial(Frozen):
    name: Text
    words: Words


class Wording(Frozen):
    """Every prompt that the model will see."""

    source: Annotated[Text, _slots("words")]
    set: Annotated[Text, _slots("dial", "word")]
    forward: Annotated[Text, _slots("dial")]
    back: Annotated[Text, _slots("dial")]
    match: Annotated[Text, _slots("dial", "other")]
    question: Annotated[Text, _slots("choices", "dial")]
    recoded_question: Annotated[Text, _slots("choices", "dial")]
    code_words: Words
    ordinary_text: Passages
    dials: tuple[Dial, ...] = Field(min_length=REGISTERS, max_length=REGISTERS)


class Training(Frozen):
    device: Literal["cpu", "cuda"]
    updates: int = Field(ge=1, le=10_000_000)
    transitions_per_update: int = Field(ge=1, le=65_536)
    answers_per_update: int = Field(ge=1, le=4096)
    learning_rate: PositiveFloat
    event_learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat


class Data(Frozen):
    seed: int = Field(ge=0)
    histories: int = Field(ge=2, le=60_000)  # With the held-out ones, fewer than the 17**4 sources.
    depth: Depth = Field(ge=1)
    codes: int = Field(ge=1, le=256)
    held_out_histories: int = Field(ge=2, le=20_000)
    held_out_depths: tuple[Depth, ...] = Field(min_length=1, max_length=16)
    held_out_codes: int = Field(ge=1, le=256)


class TranscriptSizes(Frozen):
    count: int = Field(ge=1, le=100)
    turns: int = Field(ge=2, le=100)
    reply_tokens: int = Field(ge=1, le=100)


class Thresholds(Frozen):
    min_update_accuracy: Share
    min_recoded_accuracy: Share
    min_donor_accuracy: Share
    max_language_loss_increase: NonNegativeFloat
    max_shortcut_error: NonNegativeFloat


class Amended(Frozen):
    """The method of `sidecar-amended`."""

    heads: int = Field(ge=1, le=1024)
    updater_units: int = Field(ge=1, le=65_536)
    ridge: PositiveFloat
    bridge_updates: int = Field(ge=1, le=10_000_000)
    bridge_learning_rate: PositiveFloat
    gate_text: Passages


class BaseSettings(Frozen):
    """The base model. A key that is left out is not stored, so that a protocol without it keeps its hash."""

    model: ModelPath
    adapter: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*\.py$")] | None = Field(
        default=None, exclude_if=lambda file: file is None
    )
    """A file in the model's folder, for a model that transformers cannot load."""
    q_delta: Literal["after_rotation", "before_norm"] = Field(
        default="after_rotation", exclude_if=lambda place: place == "after_rotation"
    )

    @model_validator(mode="after")
    def _downloads_never_run(self) -> Self:
        if self.adapter and self.model.startswith("hf://"):
            raise ValueError("adapter: it is code, so `model` must be a folder on this machine and not on the hub")
        return self

    def model_sha256(self) -> str:
        """The hash of the model's files. An adapter may read any of them.

        Without one, only those that transformers reads count, as in the datasets of format 1.
        """
        if self.adapter:
            return model_sha256(self.model)
        try:
            read = (file for file in model_path(self.model).iterdir() if file.suffix in _READ_BY_TRANSFORMERS)
            return sha256(encode("files.json", {file.name: file_sha256(file) for file in read if file.is_file()}))
        except OSError as error:
            raise InputError(f"cannot read the model {self.model}: {error.strerror}") from error

    def wrong_shape(self, width: int, head_width: int) -> str:
        return (
            f"the model in {model_path(self.model)} is {width} wide with heads {head_width} wide. "
            f"The sidecar fits only a model that is {WIDTH} wide with heads {HEAD_WIDTH} wide."
        )


class TrainerView(BaseSettings):
    training: Training
    amended: Amended | None = Field(default=None, exclude_if=lambda method: method is None)


class SidecarProtocol(Protocol, TrainerView):
    data: Data
    transcripts: TranscriptSizes
    confirmation: ConfirmationRules
    thresholds: Thresholds
    wording: Wording

    @model_validator(mode="after")
    def _language_is_checked_on_other_text(self) -> Self:
        if self.amended and set(self.amended.gate_text) & set(self.wording.ordinary_text):
            raise ValueError("amended.gate_text: the fit trains on it, so no passage may be in wording.ordinary_text")
        return self

    @property
    def fits_repeat(self) -> bool:
        return self.training.device == "cpu"

    def access(self, role: str) -> Access:
        declared = super().access(role)
        if role not in ("generator", "confirmer", "trainer"):
            return declared
        return declared.with_path(self.model, gpu=role == "trainer" and self.training.device == "cuda")
