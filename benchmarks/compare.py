"""What a comparison costs beside a shell loop of the same commands: `python benchmarks/compare.py [numpy|torch]...`

The scripts import one library. Training then spins for five CPU-seconds, so that no faster arithmetic can hide
Sealroom's own cost. A time is that of all the processes, from the start of `sealroom run` to its report.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from sweep import cpu_seconds

from sealroom.sandbox import linux

PROTOCOL = """
study = "compare"
title = "A comparison to time"
seeds = {seeds}
data = {{ train = "train.txt", test = "test.txt" }}
commands.train = "python train.py {{train}} {{out}} {{seed}} {{lead}}"
commands.evaluate = "python evaluate.py {{data}} {{model}} {{metrics}}"
arms = {{ a = {{ lead = 1 }}, b = {{ lead = 0 }} }}
claims = [{{ metric = "score", better = "a", than = "b", lower_is_better = false }}]
"""
TRAIN = """
import sys, time
import {library}
_, out, seed, lead = sys.argv[1:]
end = time.process_time() + {seconds}
while time.process_time() < end:
    sum(range(10_000))
with open(out + "/model", "w") as file:
    print(int(seed) % 3 * int(lead), file=file)
"""
EVALUATE = """
import json, sys
import {library}
with open(sys.argv[2] + "/model") as model, open(sys.argv[3], "w") as metrics:
    json.dump({{"score": int(model.read())}}, metrics)
"""


def measure(library: str, seeds: int, seconds: float) -> tuple[float, float]:
    """The CPU seconds of the loop, and of the run."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        texts = {"study.toml": PROTOCOL, "train.py": TRAIN, "evaluate.py": EVALUATE, "train.txt": "a", "test.txt": "b"}
        for name, text in texts.items():
            (folder / name).write_text(text.format(library=library, seeds=seeds, seconds=seconds))
        (out := folder / "out").mkdir()

        def by_hand(seed: int, lead: int) -> float:
            trained = cpu_seconds(folder / "train.py", folder / "train.txt", out, seed, lead)
            return trained + cpu_seconds(folder / "evaluate.py", folder / "test.txt", out, out / "metrics.json")

        loop = sum(by_hand(seed, lead) for seed in range(seeds) for lead in (0, 1))
        return loop, cpu_seconds("-m", "sealroom_cli", "run", folder / "study.toml", "--dir", folder / "run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", default=["numpy", "torch"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=5)
    options = parser.parse_args()
    linux.adopt_orphans()
    if "torch" in options.libraries:
        cpu_seconds("-c", "import sealroom.portable.backend")  # Fills a cold cache.
    for library in options.libraries:
        loop, run = measure(library, options.seeds, options.seconds)
        print(f"{library}, {2 * options.seeds} fits: loop {loop:.1f} CPU-s, Sealroom {run:.1f}, {run / loop - 1:+.1%}")


if __name__ == "__main__":
    main()
