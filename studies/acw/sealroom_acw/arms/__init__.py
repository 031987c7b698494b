"""The nine learned arms (protocol section 6)."""

from collections.abc import Callable

from sealroom.portable import Rng
from sealroom_acw.architecture import Architecture, ArmName, Shape
from sealroom_acw.arms.base import Arm, Bank, Facts, Histories
from sealroom_acw.arms.categorical import DenseCategorical, DirectStateWorkspace, Workspace
from sealroom_acw.arms.continuous import AddressedContinuous, AnswerMotor, Gru, SourceRetained
from sealroom_acw.arms.packet_token import PacketToken
from sealroom_acw.arms.reader import Reader

__all__ = ["Arm", "Bank", "Facts", "Histories", "Reader", "build_arm"]

_MODELS: dict[ArmName, Callable[[Shape, Architecture, Rng], Arm]] = {
    "acw": Workspace,
    "uniform_query_acw": Workspace,  # Only its curriculum differs.
    "direct_state_acw": DirectStateWorkspace,
    "dense_categorical": DenseCategorical,
    "addressed_continuous": AddressedContinuous,
    "gru": Gru,
    "packet_token": PacketToken,
    "answer_motor": AnswerMotor,
    "source_retained": SourceRetained,
}


def build_arm(name: ArmName, shape: Shape, architecture: Architecture, seed: int) -> Arm:
    """An untrained arm whose weights depend only on these arguments."""
    return _MODELS[name](shape, architecture, Rng(seed))
