"""The task. A register starts at zero; tokens 0 to 3 add 1 to 4 modulo 5, and token 4 negates it."""

import numpy as np

from sealroom.portable import Array
from sealroom_loops.protocol import VALUES

NEXT = np.array([[value + 1, value + 2, value + 3, value + 4, -value] for value in range(VALUES)], np.int8) % VALUES
"""By value and token. Each column is a bijection, so registers that differ once differ for good."""


def states_of(programs: Array) -> Array:
    """Column t is each program's register after t tokens, so there is one more column than in `programs`."""
    states = np.zeros((len(programs), programs.shape[1] + 1), np.int8)
    for position, tokens in enumerate(programs.T):
        states[:, position + 1] = NEXT[states[:, position], tokens]
    return states
