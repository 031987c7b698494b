"""Running the evaluation command on a trained model: on the validation data, and after the freeze on the test data."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sealroom.author import Checked, CheckJob, InputError, ScoreJob, Trained, text_of
from sealroom_compare.commands import EVALUATE_CODE, PROJECT, run
from sealroom_compare.protocol import CompareProtocol
from sealroom_compare.warm_python import preload

MAX_METRICS = 200
MAX_METRICS_BYTES = 64 << 20

_METRICS = "_sealroom/metrics.json"

preload()  # This module is imported once, by the process that every evaluation is forked from.


def score(job: ScoreJob[CompareProtocol]) -> dict[str, Any]:
    return _evaluate(job, job.fit, "validation", [job.protocol.search_metric[0], *job.protocol.metrics])


def dry_run(job: CheckJob[CompareProtocol]) -> Checked:
    """Whether the command runs and writes every claim's metric. Its scores count for nothing, and are not kept."""
    protocol, (fit,) = job.protocol, job.fits
    split = "validation" if protocol.datasets[str(fit.cell.options["dataset"])].validates else "train"
    try:
        return Checked({"failure": _evaluate(job, fit, split, list(protocol.metrics)).get("failure")})
    except InputError as error:
        if split == "validation":
            raise
        raise InputError(
            f"{error}\nThis was a try on the training data. Give `validation` to try on other data."
        ) from None


def test(job: CheckJob[CompareProtocol]) -> Checked:
    report = _evaluate(job, job.fits[0], "test", list(job.protocol.metrics))
    # An owner releases only top-level numbers.
    return Checked(report["metrics"] if job.protocol.test_owner else report)


def _evaluate(
    job: ScoreJob[CompareProtocol] | CheckJob[CompareProtocol], fit: Trained, split: str, needed: list[str]
) -> dict[str, Any]:
    """The numbers that the command writes. Nothing else that it writes is published."""
    protocol, files = job.protocol, job.data
    options: Any = fit.cell.options
    data = protocol.datasets[options["dataset"]]
    splits = {"data": split, **dict.fromkeys(protocol.commands.uses("evaluate") & {"train"}, "train")}
    names = {name: data.name_of(each) for name, each in splits.items()}
    values = {**options["settings"], "seed": fit.cell.seed, "arm": fit.cell.arm, "dataset": options["dataset"]}
    words, places = protocol.commands.words("evaluate"), {**job.pretrained_models, "model": fit.output_folder}
    if failure := run(words, files.load(EVALUATE_CODE), files, names, places, values | {"metrics": _METRICS}):
        return {"scored_on": split, "metrics": {}, "failure": failure}
    metrics = dict(_numbers(_written(PROJECT / _METRICS)))
    if missing := [name for name in needed if name not in metrics]:
        wrote = ", ".join(metrics)[:400] or "none"
        raise InputError(f"the evaluation command wrote no number for {missing[0]!r}. It wrote: {wrote}")
    published = list(dict.fromkeys([*needed, *metrics]))[:MAX_METRICS]
    return {"scored_on": split, "metrics": {name: metrics[name] for name in published}}


def _written(path: Path) -> dict[str, Any]:
    if path.is_dir():
        raise InputError("the evaluation command made a folder at {metrics}, which is the path for one JSON file")
    if not path.is_file():
        raise InputError(
            "the evaluation command wrote no file at {metrics}. What it prints is not read, so have it save its "
            'numbers at that path as JSON, such as {"accuracy": 0.9}'
        )
    if (size := path.stat().st_size) > MAX_METRICS_BYTES:
        raise InputError(
            f"the evaluation command wrote {size:,} bytes to {{metrics}}; the limit is {MAX_METRICS_BYTES:,}"
        )
    try:
        written = json.loads(text_of("{metrics}", path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise InputError(f"what the evaluation command wrote to {{metrics}} is not JSON: {error}") from error
    if not isinstance(written, dict):
        raise InputError(
            'what the evaluation command wrote to {metrics} must be a JSON object, such as {"accuracy": 0.9}'
        )
    return written


def _numbers(written: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Each number, under its dotted key. `null` is how many programs write NaN."""
    for key, value in written.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{key}.")
        elif isinstance(value, int | float | None):
            yield prefix + key, float("nan" if value is None else value)
