"""The example's reference: REINFORCE on CartPole, with NumPy.

    python with_numpy.py SEED ROWS EVERY EPISODES OUTPUT

The policy pushes right with probability sigmoid(w . observation / SCALE), from w = 0. After each episode, Adam takes
one step up the policy gradient, with discounted returns standardized within the episode. Evaluation samples its
actions too. Episodes end at 500 steps. The curve is written as JSON Lines.
"""

import json
import sys
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

SCALE = np.array([2.4, 2.0, 0.21, 2.0])
LEARNING_RATE, DISCOUNT, MAX_STEPS = 0.1, 0.99, 500
GRAVITY, TOTAL_MASS, POLE_MASS, HALF_LENGTH, FORCE, SECONDS = 9.8, 1.1, 0.1, 0.5, 10.0, 0.02


def step(state: Array, right: NDArray[np.bool_]) -> Array:
    """One Euler step. A state's first axis is position, speed, angle and spin."""
    _, speed, angle, spin = state
    sin, cos = np.sin(angle), np.cos(angle)
    push = (np.where(right, FORCE, -FORCE) + POLE_MASS * HALF_LENGTH * spin**2 * sin) / TOTAL_MASS
    turn = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS))
    rates: Array = np.array([speed, push - POLE_MASS * HALF_LENGTH * turn * cos / TOTAL_MASS, spin, turn])
    return state + SECONDS * rates


def play(weights: Array, episodes: int, random: np.random.Generator) -> Iterator[Array]:
    """Episodes side by side. Each step yields the gradient of the action's log-probability, for those still going."""
    state = random.uniform(-0.05, 0.05, (4, episodes))
    for _ in range(MAX_STEPS):
        features = state.T / SCALE
        chance = (1 + np.tanh(features @ weights / 2)) / 2
        right = random.random(len(chance)) < chance
        yield (right - chance)[:, None] * features
        state = step(state, right)
        state = state[:, (abs(state[0]) <= 2.4) & (abs(state[2]) <= np.radians(12))]
        if not state.size:
            return


def train(random: np.random.Generator) -> Iterator[Array]:
    """The weights in force at each row of experience."""
    weights, mean, square = np.zeros((3, 4))
    for update in count(1):
        scores = np.concatenate(list(play(weights, 1, random)))
        yield from [weights] * len(scores)
        returns = np.cumsum(DISCOUNT ** np.arange(len(scores)))[::-1]
        gradient = (returns - returns.mean()) / (returns.std() + 1e-8) @ scores
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights = weights + LEARNING_RATE * mean / (1 - 0.9**update) / (np.sqrt(square / (1 - 0.999**update)) + 1e-8)


def main(seed: int, rows: int, every: int, episodes: int, output: Path) -> None:
    training, evaluation = np.random.default_rng(seed).spawn(2)
    with output.open("w") as file:
        for number, weights in enumerate(islice(train(training), every - 1, rows, every), 1):
            total = sum(len(going) for going in play(weights, episodes, evaluation))
            print(json.dumps({"seed": seed, "rows": number * every, "mean": total / episodes}), file=file)


if __name__ == "__main__":
    seed, rows, every, episodes = map(int, sys.argv[1:5])
    main(seed, rows, every, episodes, Path(sys.argv[5]))
