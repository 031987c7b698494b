"""The sizes of the learned arms, as the protocol file states them. Importable without torch."""

from typing import Annotated, Literal, get_args

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from sealroom.canonical import Frozen

ArmName = Literal[
    "acw",
    "uniform_query_acw",
    "direct_state_acw",
    "dense_categorical",
    "addressed_continuous",
    "gru",
    "packet_token",
    "answer_motor",
    "source_retained",
]
ARMS: tuple[ArmName, ...] = get_args(ArmName)


class Shape(Frozen):
    """What an arm must know about the domain."""

    field: Annotated[int, Field(ge=2, le=256)]  # Symbols per register and answers per query; a symbol is one byte.
    dimension: PositiveInt  # Registers, and so addresses.
    source_features: PositiveInt
    event_features: PositiveInt
    queries: PositiveInt


class Architecture(Frozen):
    """Every arm's widths (protocol section 6)."""

    query_width: PositiveInt
    bridge_width: PositiveInt
    reader_hidden: PositiveInt
    acw_hidden: PositiveInt
    dense_hidden: PositiveInt
    continuous_hidden: PositiveInt
    gru_width: PositiveInt
    token_width: PositiveInt
    token_heads: PositiveInt
    token_hidden: PositiveInt
    motor_hidden: PositiveInt
    retained_width: PositiveInt
    retained_hidden: PositiveInt
    state_loss_weight: NonNegativeFloat  # Of the direct-state arm's auxiliary loss.

    @model_validator(mode="after")
    def _heads_divide_width(self) -> "Architecture":
        if self.token_width % self.token_heads:
            raise ValueError("token_heads must divide token_width")
        return self


class Optimizer(Frozen):
    """AdamW's settings. Its betas and epsilon are PyTorch's defaults."""

    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    batch: PositiveInt
