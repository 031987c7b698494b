"""What the whole ACW study costs, beside plain PyTorch in the same run. docs/performance.md explains the method.

python benchmarks/study.py [--yardstick SCRIPT] [--only cost|workers|cold|growth]... [--keep FOLDER] [--set SETTING]...
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import mean

import psutil
from arms import STUDY, stock_seconds

from sealroom.ledger.receipts import Receipt
from sealroom.ledger.state import Revision
from sealroom_cli.run.folder import RunFolder

# One short round on one domain, so that the sizes under test are what takes the time.
_SHORT = [
    "seeds.development=[1]",
    "confirmation.domains=1",
    "thresholds.confirmation_domains=1",
    "curriculum.rounds=1",
    *(f"training.{part}_updates=10" for part in ("warmup", "round", "final")),
    "new_reader.updates=10",
    "budgets.state_labels.per_fit=1000000",
    "budgets.labels.per_fit=1000000",
]
_GROWN = {
    "ten times the histories": ["histories.train=40960", "histories.adaptation=10240", "histories.evaluation=20480"],
    "depth 640 for depth 64": ["histories.depths=[8, 32, 64, 65, 640]", "evaluation.primary_depth=640"],
}


@dataclass(frozen=True)
class Run:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int
    revision: Revision

    def receipts(self, kind: str) -> list[Receipt]:
        return [event.receipt for event in getattr(self.revision, kind).values()]

    def cpu_of(self, kind: str) -> float:
        return sum(receipt.cpu_seconds for receipt in self.receipts(kind))


def memory_of(root: psutil.Process) -> int:
    """Proportional set size, so that pages which forked workers share count once."""
    total = 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


@cache
def run(folder: Path, workers: int, *settings: str) -> Run:
    command = [sys.executable, "-m", "sealroom_cli", "run", "acw", "--dir", str(folder), f"--workers={workers}"]
    before, started, peak = os.times(), time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([*command, *(f"--set={setting}" for setting in settings)], stdout=log, stderr=log)
        while True:
            with contextlib.suppress(psutil.TimeoutExpired):
                code = process.wait(2)
                break
            peak = max(peak, memory_of(process))
        if code:
            log.seek(0)
            sys.exit(log.read())
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(time.monotonic() - started, cpu, peak, RunFolder(folder).evidence().revision)


def cost(folder: Path, options: Namespace) -> Iterator[str]:
    stock, study = stock_seconds(options.yardstick), run(folder / "two-workers", 2, *options.set)
    for arm in STUDY:
        fits = [fit for fit in study.revision.fits.values() if study.revision.releases[fit.id].arm == arm]
        seconds = mean(fit.receipt.cpu_seconds for fit in fits)
        yield f"{arm}: {seconds:.2f} CPU-s a fit against {stock[arm]:.1f}: {stock[arm] / seconds:.1f} times cheaper"
    baseline = sum(stock[arm] * count for arm, (count, _) in STUDY.items())
    ratio = baseline / study.cpu_seconds
    yield f"whole run: {study.cpu_seconds:.0f} CPU-s against {baseline:.0f} for the fits: {ratio:.1f} times cheaper"
    jobs = {kind: study.cpu_of(kind) for kind in ("fits", "scores", "checks", "datasets")}
    for part, seconds in (*jobs.items(), ("all else", study.cpu_seconds - sum(jobs.values()))):
        yield f"  {part}: {seconds:.1f} CPU-s, {seconds / study.cpu_seconds:.1%}"
    domain = max(receipt.cpu_seconds for receipt in study.receipts("datasets"))
    yield f"slowest domain: {domain:.2f} CPU-s, 1/{stock['acw'] / domain:.0f} of a stock ACW fit"
    yield f"two workers: {study.wall_seconds:.0f} s, {study.peak_bytes / 1e9:.2f} GB at the peak"


def workers(folder: Path, options: Namespace) -> Iterator[str]:
    one, two = run(folder / "one-worker", 1, *options.set), run(folder / "two-workers", 2, *options.set)
    ratio = one.wall_seconds / two.wall_seconds
    yield f"one worker {one.wall_seconds:.0f} s, two {two.wall_seconds:.0f} s: {ratio:.2f} times the throughput"
    # The two runs drew different confirmation domains.
    shared = [name for name, fit in one.revision.fits.items() if fit.phase != "confirmation"]
    same = sum(one.revision.fits[name].files == two.revision.fits[name].files for name in shared)
    yield f"fits with the same bits: {same} of {len(shared)}"


def cold(folder: Path, _: Namespace) -> Iterator[str]:
    started, environment = time.monotonic(), os.environ | {"SEALROOM_CACHE": str(folder.absolute() / "cache")}
    subprocess.run([sys.executable, "-c", "import sealroom.portable"], env=environment, check=True)
    yield f"cold compilation: {time.monotonic() - started:.0f} s"


def growth(folder: Path, _: Namespace) -> Iterator[str]:
    base = run(folder / "base", 2, *_SHORT)
    for name, settings in _GROWN.items():
        grown = run(folder / name.replace(" ", "-"), 2, *_SHORT, *settings)
        for kind in ("datasets", "fits", "scores"):
            memory = (max(receipt.peak_rss_bytes for receipt in each.receipts(kind)) >> 20 for each in (base, grown))
            factor = grown.cpu_of(kind) / base.cpu_of(kind)
            yield f"{name}, {kind}: {factor:.1f} times the CPU; largest worker {' to '.join(map(str, memory))} MiB"


def main() -> None:
    parts = {part.__name__: part for part in (cost, workers, cold, growth)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--yardstick", type=Path, help="a script that prints the baseline; by default, baseline.py's")
    parser.add_argument("--only", choices=parts, action="append", help="leave out the other parts")
    parser.add_argument("--set", action="append", default=[], help="change the study, to try this script quickly")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the runs")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists, and a finished run would cost nothing to run again")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only or parts:
            for line in parts[name](options.keep or Path(scratch), options):
                print(line, flush=True)


if __name__ == "__main__":
    main()
