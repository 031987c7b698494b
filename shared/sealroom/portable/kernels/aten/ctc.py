"""Connectionist temporal classification, in float64. A path runs through the labels, with a blank around each."""

import numpy as np

from sealroom.portable.kernels.aten.doubles import exp, log
from sealroom.portable.kernels.aten.threads import routine, thread_number, threaded
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.pointers import Doubles, Ints


@routine
def _log_of_sum(a: float, b: float, c: float) -> float:
    top = max(a, b, c)
    return a + b + c if top == -np.inf else top + log(exp(a - top) + exp(b - top) + exp(c - top))


@helper
def _can_skip(labels, state, states):
    """Whether a path may reach a state from two before it."""
    return 2 <= state < states and labels[state] != labels[state - 2]


@threaded
def paths(
    start: int, stop: int, log_probs: Doubles, labels: Ints, steps: Ints, lengths: Ints, losses: Doubles,
    shares: Doubles, scratch: Doubles, most_steps: int, batch: int, classes: int, width: int, backward: bool,
) -> None:  # fmt: skip
    """Fills `losses`, and if `backward` adds to `shares` how much of the paths' weight has each class at each step.

    An item is a sequence. Those two are (step, sequence, class), and a thread's scratch is (most_steps + 2, width).
    """
    alphas = scratch + thread_number() * (most_steps + 2) * width
    betas = alphas + (most_steps + 1) * width
    for n in range(start, stop):
        own, states = labels + n * width, 2 * lengths[n] + 1
        for s in range(states):
            alphas[s], betas[s] = -np.inf if s else 0.0, -np.inf if s < states - 2 else 0.0
        for t in range(steps[n]):
            before, frame = alphas + t * width, log_probs + (t * batch + n) * classes
            for s in range(states):
                skipped = before[s - 2] if _can_skip(own, s, states) else -np.inf
                before[width + s] = _log_of_sum(before[s], before[s - 1] if s else -np.inf, skipped) + frame[own[s]]
        end = steps[n] * width + states - 1
        losses[n] = -_log_of_sum(alphas[end], alphas[end - 1] if lengths[n] else -np.inf, -np.inf)
        for t in range(steps[n] - 1 if backward else -1, -1, -1):
            at = (t * batch + n) * classes
            for s in range(states):
                shares[at + own[s]] += exp(alphas[(t + 1) * width + s] + betas[s] + losses[n])
                betas[s] += log_probs[at + own[s]]
            for s in range(states):
                skipped = betas[s + 2] if _can_skip(own, s + 2, states) else -np.inf
                betas[s] = _log_of_sum(betas[s], betas[s + 1] if s + 1 < states else -np.inf, skipped)
