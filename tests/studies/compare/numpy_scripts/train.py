"""Train a classifier, with or without a hidden layer."""

import argparse
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
for option, kind in (("--data", Path), ("--out", Path), ("--seed", int), ("--hidden", int), ("--steps", int)):
    parser.add_argument(option, type=kind, required=True)
arguments = parser.parse_args()

table = np.loadtxt(arguments.data, delimiter=",", skiprows=1)
x, y = table[:, :-1], table[:, -1]
random = np.random.default_rng(arguments.seed)
first, bias = random.normal(size=(x.shape[1], arguments.hidden)), random.normal(size=arguments.hidden)
features = np.hstack([x, np.maximum(x @ first + bias, 0), np.ones((len(x), 1))])
last = np.zeros(features.shape[1])
for batch in random.integers(len(x), size=(arguments.steps, 32)):
    wrong = (features[batch] @ last > 0) - y[batch]
    last -= wrong @ features[batch] / len(batch)
np.savez(arguments.out / "model.npz", first=first, bias=bias, last=last)
