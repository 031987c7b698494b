"""Advance hard packets, remembering each transition for later steps.

Scoring the label checkpoints is most of the evaluator's work, and its histories meet the same (packet, event) pairs
again and again, above all in the packet-token arm, whose step costs most. A step depends on nothing else, so
remembering it changes no bit.
"""

import numpy as np

from sealroom_acw import algebra
from sealroom_acw.arms import Arm, Bank
from sealroom_acw.layout import Array

UNKNOWN = -1


def advance_packets(arm: Arm, bank: Bank, packets: Array, events: Array, field: int) -> Array:
    """The same as `arm.advance(packets, bank, events)`."""
    every_packet = np.ascontiguousarray(algebra.all_states(field, packets.shape[1]).T, packets.dtype)
    bank_size = len(bank.features)
    successors = np.full(len(every_packet) * bank_size, UNKNOWN, np.int32)
    numbers = algebra.number(packets.T, field)
    for column in events.T:
        pairs = numbers * bank_size + column
        new = pairs[successors[pairs] == UNKNOWN]
        if len(new):
            after = arm.advance(every_packet[new // bank_size], bank, new[:, None] % bank_size)
            successors[new] = algebra.number(after.T, field)
        numbers = successors[pairs]
    return np.asarray(every_packet[numbers])
