"""The two-event words that the evaluator appends to a history (protocol section 7)."""

import numpy as np

from sealroom_acw.layout import Array

Word = tuple[int, int]


def equivalent(successors: Array, state: int) -> tuple[Word, Word] | None:
    """The earliest word that shares its endpoint with a later one, and the earliest such partner."""
    endpoints = successors[successors[state]].ravel()
    shared = np.flatnonzero(np.bincount(endpoints)[endpoints] > 1)
    return _words(successors, *np.flatnonzero(endpoints == endpoints[shared[0]])[:2]) if len(shared) else None


def distinct(successors: Array, state: int) -> tuple[Word, Word] | None:
    """The first word, and the earliest word with another endpoint."""
    endpoints = successors[successors[state]].ravel()
    others = np.flatnonzero(endpoints != endpoints[0])
    return _words(successors, 0, others[0]) if len(others) else None


def _words(successors: Array, one: int, other: int) -> tuple[Word, Word]:
    return divmod(int(one), successors.shape[1]), divmod(int(other), successors.shape[1])
