"""Score a trained model, and write the result as JSON."""

import json
import sys
from pathlib import Path

import numpy as np

data, folder, metrics = map(Path, sys.argv[1:])
table, model = np.loadtxt(data, delimiter=",", skiprows=1), np.load(folder / "model.npz")
x, y = table[:, :-1], table[:, -1]
features = np.hstack([x, np.maximum(x @ model["first"] + model["bias"], 0), np.ones((len(x), 1))])
metrics.write_text(json.dumps({"accuracy": np.mean((features @ model["last"] > 0) == y)}))
