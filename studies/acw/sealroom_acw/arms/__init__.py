"""The nine learned arms."""

from collections.abc import Callable

from sealroom.portable import Rng
from sealroom_acw.architecture import Architecture, ArmName, ProductArchitecture, Shape, Sizes
from sealroom_acw.arms.amended import ProductContinuous, ProductDense, ProductWorkspace, TeacherForcedWorkspace
from sealroom_acw.arms.base import Arm, Bank, Facts, Histories, Lesson
from sealroom_acw.arms.categorical import DenseCategorical, DirectStateWorkspace, Workspace
from sealroom_acw.arms.continuous import AddressedContinuous, AnswerMotor, Gru, SourceRetained
from sealroom_acw.arms.packet_token import PacketToken
from sealroom_acw.arms.reader import MlpReader, Reader
from sealroom_acw.arms.recurrent import PortableArm
from sealroom_acw.arms.units import ProductReader
from sealroom_acw.arms.whitened import Whitened

__all__ = ["Arm", "Bank", "Facts", "Histories", "Lesson", "MlpReader", "ProductReader", "Reader", "build_arm"]

_Preregistered = Callable[[Shape, Architecture, Rng], PortableArm]
_Amended = Callable[[Shape, ProductArchitecture, Rng], PortableArm]
_MODELS: dict[ArmName, tuple[_Preregistered, _Amended]] = {
    "acw": (Workspace, ProductWorkspace),
    "uniform_query_acw": (Workspace, ProductWorkspace),  # Only its curriculum differs.
    "direct_state_acw": (DirectStateWorkspace, TeacherForcedWorkspace),
    "dense_categorical": (DenseCategorical, ProductDense),
    "addressed_continuous": (AddressedContinuous, ProductContinuous),
    "gru": (Gru, Gru),
    "packet_token": (PacketToken, PacketToken),
    "answer_motor": (AnswerMotor, AnswerMotor),
    "source_retained": (SourceRetained, SourceRetained),
}


def build_arm(name: ArmName, shape: Shape, architecture: Sizes, seed: int) -> Arm:
    """An untrained arm whose weights depend only on these arguments."""
    preregistered, amended = _MODELS[name]
    if isinstance(architecture, Architecture):
        return preregistered(shape, architecture, Rng(seed))
    widths = {"source_features": architecture.source_width, "event_features": architecture.event_width}
    narrow = shape.model_copy(update=widths)
    return Whitened(amended(narrow, architecture, Rng(seed)), shape, narrow)
