"""What a fit records about the arithmetic it ran on."""

import numpy as np

from sealroom._base import kernel_cache

# Raise this whenever an op's bits change: a different polynomial, order of summation or random transform.
ARITHMETIC = "2"


class UnportableError(RuntimeError):
    """A float operation whose bits may depend on the CPU ran where the same bits were promised."""


def runtime() -> dict[str, str]:
    """The arithmetic's version and the CPU target. Raises if a library has changed how this thread rounds."""
    smallest_normal, one, nudge = np.float32(2**-126), np.float32(1), np.float32(2**-26)
    with np.errstate(under="ignore"):
        if smallest_normal / 2 * 2 != smallest_normal:
            raise UnportableError("flush-to-zero is on, so this process would not compute the same bits as others")
    if not one - nudge == one == one + nudge:
        raise UnportableError(
            "the rounding mode was changed, so this process would not compute the same bits as others"
        )
    return {"arithmetic": ARITHMETIC, "cpu_target": kernel_cache.cpu_target()}
