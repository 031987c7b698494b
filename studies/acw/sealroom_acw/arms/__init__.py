"""The nine learned arms (protocol section 6).

Being written: `build_arm(name, shape, architecture, seed) -> Arm`, and the new reader,
`Reader(inputs, queries, query_width, hidden, answers, portable.Rng(seed))` with `answer_all(seen)`.
"""

from sealroom_acw.arms.base import Arm, Bank, Facts, Histories

__all__ = ["Arm", "Bank", "Facts", "Histories"]
