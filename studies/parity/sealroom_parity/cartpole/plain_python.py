"""The example's candidate: the learner that with_numpy.py describes, written again in plain Python.

    python plain_python.py SEED ROWS EVERY EPISODES OUTPUT

It shares no code or random numbers with the reference, solves the equations of motion another way, and writes CSV.
"""

import csv
import math
import random
import statistics
import sys
from pathlib import Path


class CartPole:
    def __init__(self, dice: random.Random) -> None:
        self.x, self.velocity, self.theta, self.omega = (dice.uniform(-0.05, 0.05) for _ in range(4))
        self.steps = 0

    def observe(self) -> list[float]:
        return [self.x / 2.4, self.velocity / 2, self.theta / 0.21, self.omega / 2]

    def push(self, right: bool) -> None:
        """Cramer's rule on the two equations of a 1 kg cart with a 0.1 kg pole that is 1 m long."""
        mass, coupling, inertia = 1.1, 0.05 * math.cos(self.theta), 0.1 / 3
        force = (10 if right else -10) + 0.05 * self.omega**2 * math.sin(self.theta)
        torque = 0.05 * 9.8 * math.sin(self.theta)
        determinant = mass * inertia - coupling**2
        self.x += 0.02 * self.velocity
        self.theta += 0.02 * self.omega
        self.velocity += 0.02 * (inertia * force - coupling * torque) / determinant
        self.omega += 0.02 * (mass * torque - coupling * force) / determinant
        self.steps += 1

    @property
    def over(self) -> bool:
        return self.steps == 500 or abs(self.x) > 2.4 or abs(self.theta) > math.pi / 15


class Agent:
    def __init__(self) -> None:
        self.weights, self.momentum, self.energy = [0.0] * 4, [0.0] * 4, [0.0] * 4
        self.updates = 0

    def act(self, world: CartPole, dice: random.Random) -> list[float]:
        """Take one action, and give the gradient of its log-probability."""
        seen = world.observe()
        chance = 1 / (1 + math.exp(-sum(w * x for w, x in zip(self.weights, seen, strict=True))))
        right = dice.random() < chance
        world.push(right)
        return [(right - chance) * x for x in seen]

    def learn(self, episode: list[list[float]]) -> None:
        to_come = [(1 - 0.99**left) / (1 - 0.99) for left in range(len(episode), 0, -1)]
        centre, spread = statistics.fmean(to_come), statistics.pstdev(to_come) + 1e-8
        self.updates += 1
        for i in range(4):
            slope = sum((value - centre) / spread * step[i] for value, step in zip(to_come, episode, strict=True))
            self.momentum[i] += 0.1 * (slope - self.momentum[i])
            self.energy[i] += 0.001 * (slope * slope - self.energy[i])
            size = math.sqrt(self.energy[i] / (1 - 0.999**self.updates)) + 1e-8
            self.weights[i] += 0.1 * self.momentum[i] / (1 - 0.9**self.updates) / size

    def lasts(self, dice: random.Random) -> int:
        world = CartPole(dice)
        while not world.over:
            self.act(world, dice)
        return world.steps


def main(seed: int, rows: int, every: int, episodes: int, output: Path) -> None:
    practice, exam = random.Random(f"practice {seed}"), random.Random(f"exam {seed}")
    agent, world, episode = Agent(), CartPole(practice), []
    with output.open("w", newline="") as file:
        curve = csv.writer(file)
        curve.writerow(["rows", "eval_return"])
        for row in range(1, rows + 1):
            episode.append(agent.act(world, practice))
            if row % every == 0:
                curve.writerow([row, statistics.fmean(agent.lasts(exam) for _ in range(episodes))])
            if world.over:
                agent.learn(episode)
                world, episode = CartPole(practice), []


if __name__ == "__main__":
    seed, rows, every, episodes = map(int, sys.argv[1:5])
    main(seed, rows, every, episodes, Path(sys.argv[5]))
