"""The datasets: training and validation data for development, and the test data as the holdout."""

from pathlib import Path
from typing import Any

from sealroom.author import Dataset, Files, GenerateJob, LabelJob, Labels
from sealroom_compare.commands import EVALUATE_CODE, TRAIN_CODE
from sealroom_compare.overlap import refuse_overlap
from sealroom_compare.protocol import EXTRA, CompareProtocol
from sealroom_compare.splitting import split_table


def check_inputs(protocol: CompareProtocol, inputs: Files) -> None:
    for name, data in protocol.datasets.items():
        if data.split:
            _splits(protocol, name, inputs, ["train"])
        elif not data.allow_overlap:
            refuse_overlap({split: inputs.path(protocol.input_name(name, split)) for split in data.places})


def generate(job: GenerateJob[CompareProtocol]) -> Dataset:
    """Only the confirmer, after the freeze, makes a dataset that holds test data."""
    name, data = list(job.protocol.datasets.items())[int(job.domain.seed)]
    commands = job.protocol.commands
    public: dict[str, Any] = {EXTRA + file: job.inputs.path(file) for file in _other_files(job.protocol, job.inputs)}
    if job.domain.phase == "confirmation":
        shown, hidden = list(commands.uses("evaluate") & {"train"}), ["test"]
        if job.protocol.test_owner:  # The owner gets the sealed files, and adds the test data.
            splits = _splits(job.protocol, name, job.inputs, shown)
            needed = {data.name_of(split): value for split, value in splits.items()}
            return Dataset(public={}, sealed={**public, **needed, EVALUATE_CODE: job.scripts["score"]})
    else:
        shown = ["train", *(commands.uses("train") & {"validation"})]
        hidden = ["validation"] if data.validates and "validation" not in shown else []
        public[TRAIN_CODE] = job.scripts["fit"]
    splits = _splits(job.protocol, name, job.inputs, shown + hidden)
    public |= {data.name_of(split): splits[split] for split in shown}
    sealed = {data.name_of(split): splits[split] for split in hidden}
    repeated = [EVALUATE_CODE, *(sealed if data.allow_overlap else ())]
    return Dataset(public=public, sealed={**sealed, EVALUATE_CODE: job.scripts["score"]}, also_public=repeated)


def label(job: LabelJob[CompareProtocol]) -> Labels:
    """Charge each trial of a search to its arm's budget."""
    return Labels({}, charges={f"trials.{job.fit.arm}": 1} if job.fit.scored else {})


def _other_files(protocol: CompareProtocol, inputs: Files) -> list[str]:
    """The inputs that are no dataset's, and that every command may therefore read."""
    of_data = {protocol.input_name(name, key) for name, data in protocol.datasets.items() for key in data.places}
    return [file for name in inputs.digests if (file := name.rstrip("/")) not in of_data]


def _splits(
    protocol: CompareProtocol, name: str, inputs: Files, wanted: list[str]
) -> dict[str, Path] | dict[str, bytes]:
    data = protocol.datasets[name]
    if data.split and data.table:
        return split_table(data.table, inputs[protocol.input_name(name, "table")], data.split)
    return {split: inputs.path(protocol.input_name(name, split)) for split in wanted}
