"""The terms in which a job's output is recorded. Readers of a ledger need these, and no NumPy."""

from typing import Literal

from sealroom._base.encoding import sha256
from sealroom._base.folders import is_folder

WEIGHTS_FILE = "weights.safetensors"
OUTPUT_FOLDER = "output/"
NO_WEIGHTS = sha256((8).to_bytes(8, "little") + b"{}      ")
"""The hash of a safetensors file without arrays, which is what a fit that returns no weights stores."""

ReplayClass = Literal["any_cpu", "same_runtime", "none"]
"""Where a job gives the same bits again."""


def place_of(name: str, digest: str) -> str:
    """The key for an artifact's path. One archive may be given both as a file and, unpacked, as a folder."""
    return f"{digest}/" if is_folder(name) else digest
