"""What a comparison takes from beside its file, and what it refuses before anything runs."""

import csv
import gzip
import io
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealroom.author import Domain, GenerateJob, InputError
from sealroom_cli.run.comments import keeping_recorded_text
from sealroom_cli.run.inputs import files_of
from sealroom_cli.run.request import RunRequest
from sealroom_compare.commands import filled
from sealroom_compare.data import generate
from sealroom_compare.overlap import refuse_overlap
from sealroom_compare.protocol import Splitting
from sealroom_compare.splitting import split_table
from sealroom_compare.warm_python import can_run

SECOND_CLAIM = '[[claims]]\nmetric = "accuracy"\nbetter = "linear"\nthan = "network"\n'


def read(comparison):
    request = RunRequest.read(str(comparison.root / "study.toml"), [], [])
    request.check_inputs()
    return request


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{hidden}", "{hiden}", "arms.network.hidden: no command has {hidden}"),
        ("hidden = 0\n", "", "commands.train has {hidden}, which arms.linear does not set"),
        ("--seed {seed} ", "", "commands.train must have {seed}"),
        ("--data {train}", "--data {train} --peek {test}", "commands.train has {test}"),
        ("--data {train}", "--data data.csv", "overlaps [data]"),
        ("seeds = 5", 'seeds = 5\nfiles = ["."]', "overlaps [data]"),
        ("python train.py", "python trian.py", "names trian.py, which is not a file"),
        ("{model} {metrics}", "{model} > {metrics}", "no shell runs this command"),
        ('than = "linear"', 'than = "lineer"', "there is no arm 'lineer'"),
        ("by = 0.05", "by = 0.05\nwithin = 0.1", "give only one of"),
        ("by = 0.05", 'by = 0.05\ntest = "paired_permutation"', "with fewer than 6 seeds, no scores could decide"),
        ('metric = "accuracy"', 'metric = "val/loss"', "is a lower val/loss better?"),
        ('metric = "accuracy"', 'metric = "bits_per_byte"', "is a lower bits_per_byte better?"),
        ('metric = "accuracy"', 'metric = "accuracy_drop"', "is a lower accuracy_drop better?"),
        ("[[claims]]", '[search]\nmetric = "regret"\n[[claims]]', "no claim is on regret, so say whether a lower"),
        ("by = 0.05", f"by = 0.05\n{SECOND_CLAIM}lower_is_better = true", "lower_is_better differs from"),
        ("validation = 0.2", "validation = 0", "there is no validation data"),
        ('table = "data.csv"', 'table = "dada.csv"', "dada.csv does not exist"),
        ("test = 0.2 }", 'test = 0.2, group = "patient" }', "must have one column 'patient'"),
        ("seeds = 5", "seeds = 1", "seeds: Input should be greater than or equal to 2"),
        ("seeds = 5", 'seeds = "5"', "seeds: Input should be a valid array"),
        ("by = 0.05", 'by = "0.05"', "claims.0.by: Input should be a valid number"),
    ],
)
def test_a_mistake_in_the_file_is_named(comparison, old, new, message):
    with pytest.raises(InputError) as refusal:
        read(comparison.edit("study.toml", old, new))
    assert message in str(refusal.value)
    assert "after validation" not in str(refusal.value)


def test_each_command_gets_only_the_code_that_it_needs_and_nothing_that_lies_beside_it(comparison):
    files = {"nets/__init__.py": "from . import big", "nets/big.py": "import json", "notes.py": "", ".env": "KEY=1"}
    for name, text in (files | {"small.yaml": "depth: 1", "vocabulary.txt": "a", "secret.json": "{}"}).items():
        (comparison.root / name).parent.mkdir(exist_ok=True)
        (comparison.root / name).write_text(text)
    comparison.edit("train.py", "import argparse", "import argparse, nets\nKEYS = 'secret.json', '.env'")
    request = read(
        comparison.edit("study.toml", "--out {out}", "--out {out} --config=small.yaml --words vocabulary.txt")
    )
    assert request.scripts["fit"].keys() == {"train.py", "nets/__init__.py", "nets/big.py", "small.yaml"}
    assert request.scripts["score"].keys() == {"evaluate.py", "train.py", "nets/__init__.py", "nets/big.py"}
    assert request.inputs.keys() == {"data.csv", "vocabulary.txt"}


@pytest.mark.parametrize(
    ("path", "edited", "is_kept"),
    [
        ("a.py", "x = ( 1 )  # One.\n\n", True),
        ("a.py", "x = 1.0\n", False),
        ("a.py", '"""Usage: a.py"""\nx = 1\n', False),
        ("a.py", "#!/usr/bin/python -O\nx = 1\n", False),
        ("a.sh", "x = 1  # One.\n", False),
    ],
)
def test_only_a_python_scripts_comments_and_layout_change_nothing(path, edited, is_kept):
    recorded, now = {"fit": {path: "x = 1\n"}}, {"fit": {path: edited}}
    assert keeping_recorded_text(now, recorded) == (recorded if is_kept else now)


def test_inputs_go_by_their_paths_and_only_those_that_are_no_data_reach_every_command(comparison):
    root = comparison.in_three_files().root
    (root / "data").rename(root / "files")
    (root / "files" / "validation.csv").rename(root / "files" / "val.csv")
    (root / "files" / "train.csv").rename(root.parent / "train.csv")
    (root / "files" / "words.txt").write_text("one two")
    comparison.edit("study.toml", "data/train", "../train").edit("study.toml", "data/validation", "./files/val")
    comparison.edit("study.toml", "data/test", "files/test")
    request = read(comparison.edit("study.toml", "seeds = 5", 'seeds = 5\nfiles = ["files/words.txt"]'))
    assert request.inputs.keys() == {"(elsewhere)/data/train.csv", "files/val.csv", "files/test.csv", "files/words.txt"}
    domain = Domain(phase="development", seed="0")
    made = generate(GenerateJob(request.protocol, domain, None, files_of(request.inputs), request.scripts))
    assert made.public.keys() == {"train.csv", "files/files/words.txt", "train-code.json"}


def test_a_setting_stays_one_word():
    words = filled(
        ["run", "--name={name}", "{flag}", "{on}", "${HOME}", "{other}"], {"name": "a b; {on}", "flag": "", "on": True}
    )
    assert words == ["run", "--name=a b; {on}", "true", "${HOME}", "{other}"]


def test_files_and_rows_in_two_splits_are_refused_unless_declared(comparison):
    data = comparison.in_three_files().root / "data"
    with (data / "test.csv").open("a") as file:
        file.write((data / "train.csv").read_text().splitlines()[7] + "\n")
    with pytest.raises(InputError, match=r"row 201 of test/test\.csv is the same as row 7 of train/train\.csv"):
        read(comparison)
    request = read(comparison.edit("study.toml", "[commands]", "allow_overlap = true\n[commands]"))
    assert request.inputs.keys() == {"data/train.csv", "data/validation.csv", "data/test.csv"}


SENTENCES = [f"review number {n},{n % 2}\n" for n in range(30)]
MEASURES = [f"{n}.5,{n}.25,{n % 2}\n" for n in range(30)]
PAIRS = [f"{n}.5,{n % 2}\n" for n in range(30)]


def save(file, lines):
    if file.suffix != ".parquet":
        return file.write_text("".join(lines))
    arrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    columns = {f"column {n}": cells for n, cells in enumerate(zip(*csv.reader(lines), strict=True))}
    return parquet.write_table(arrow.table(columns | {"__index_level_0__": range(len(lines))}), file)


@pytest.mark.parametrize("kind", ["csv", "txt", "parquet"])
@pytest.mark.parametrize(
    ("rows", "copies", "beside"),
    [(SENTENCES, 1, []), (SENTENCES, 1, ["notes.txt"]), (PAIRS, 1, []), (MEASURES, 60, []), (MEASURES, 9, ["a.txt"])],
    ids=["text and label", "in a folder", "two numbers", "oversampled", "oversampled in a folder"],
)
def test_a_shared_row_is_found_in_narrow_and_repetitive_tables(tmp_path, kind, rows, copies, beside):
    splits = {name: tmp_path / name for name in ("train", "test")}
    for folder, part in zip(splits.values(), (rows[:20] + rows[:1] * copies, rows[19:]), strict=True):
        folder.mkdir()
        save(folder / f"rows.{kind}", part)
        for name in beside:
            (folder / name).touch()
    with pytest.raises(InputError, match=f"row 1 of test/test/rows.{kind} is the same as row 20 of train"):
        refuse_overlap(splits)
    save(splits["test"] / f"rows.{kind}", rows[20:])
    refuse_overlap(splits)


def test_parquet_that_cannot_be_read_is_not_passed_over(tmp_path, monkeypatch):
    splits = {name: tmp_path / f"{name}.parquet" for name in ("train", "test")}
    save(splits["train"], MEASURES)
    splits["test"].write_bytes(splits["train"].read_bytes()[:-9])
    with pytest.raises(InputError, match=r"test/test\.parquet cannot be read as Parquet"):
        refuse_overlap(splits)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        refuse_overlap(splits)


def test_a_table_is_compared_with_one_that_is_too_large_to_be_read_as_such(tmp_path, monkeypatch):
    monkeypatch.setattr("sealroom_compare.overlap.MAX_TABLE_BYTES", 500)
    rows = [f'"This is the sentence with the number {n}, and no other.",1\n' for n in range(30)]
    splits = {name: tmp_path / f"{name}.csv" for name in ("train", "test")}
    save(splits["train"], rows[:25])
    save(splits["test"], ["text,label\n", rows[0], *rows[25:]])
    with pytest.raises(InputError, match=r"line 2 of test/test\.csv is the same as line 1 of train/"):
        refuse_overlap(splits)


def test_tagged_words_may_repeat(tmp_path):
    splits = {name: tmp_path / f"{name}.txt" for name in ("train", "test")}
    for name, file in splits.items():
        file.write_text(f"A\tDT\n{name}\tNN\nran\tVBD\n\nIt\tPRP\nran\tVBD\n")
    refuse_overlap(splits)


@pytest.mark.parametrize("name", ["text.txt", "text.txt.gz", "too-large.csv"])
def test_a_shared_line_is_found_but_headings_and_set_phrases_may_repeat(tmp_path, monkeypatch, name):
    monkeypatch.setattr("sealroom_compare.overlap.MAX_TABLE_BYTES", 0)
    common = ["A header that is long enough to be an example", "= History =", "-" * 60]
    common += ["All rights in this article are reserved by its author."] * 2
    lines = [f"This is the sentence with the number {n}, and no other." for n in range(9)]
    splits = {split: tmp_path / f"{split}-{name}" for split in ("train", "test")}

    def write(split, part, end):
        data = end.join([*common, *part]).encode()
        splits[split].write_bytes(gzip.compress(data) if name.endswith(".gz") else data)

    write("train", lines[:5], "\n")
    write("test", lines[5:], "\r\n")
    refuse_overlap(splits)
    write("test", lines[4:], "\r\n")
    with pytest.raises(InputError, match=r"line 6 of test/\S+ is the same as line 10 of train/"):
        refuse_overlap(splits)


@pytest.mark.parametrize(
    ("line", "is_warm"),
    [
        ('os.environ["HF_HUB_OFFLINE"]="1"', False),
        ('environ.setdefault("OMP_NUM_THREADS", "2")', False),
        ('os.environ["PYTHONHASHSEED"] = str(seed)', True),
        ('if os.environ["HOME"] == os.environ.get("PWD"): ...', True),
    ],
)
def test_a_script_that_sets_a_variable_gets_a_new_interpreter(line, is_warm):
    assert can_run(["python", "train.py"], ["import torch", line]) == is_warm


def test_labels_may_repeat_but_images_may_not(tmp_path):
    images, splits = np.random.default_rng(0).random((40, 4, 4)), {name: tmp_path / name for name in ("train", "test")}
    for folder, rows in zip(splits.values(), (slice(25), slice(25, 40)), strict=True):
        folder.mkdir()
        np.savez(folder / "all.npz", pickled=[{}], x=images[rows], one_hot=np.eye(3)[np.arange(40) % 3][rows])
        (folder / "labels.csv").write_text("".join(f"{n}.png,{len(folder.name) * n % 3}\n" for n in range(15)))
        (folder / "empty").touch()
    refuse_overlap(splits)
    np.save(splits["test"] / "more.npy", images[3:4])
    with pytest.raises(InputError, match=r"row 1 of test/test/more\.npy is the same as row 4 of x in"):
        refuse_overlap(splits)


@given(
    seed=st.integers(0, 99), separator=st.sampled_from(",;\t"), title=st.sampled_from(["", "Patients, 2026\r\n\r\n"])
)
def test_a_table_is_split_whole_by_group_however_it_was_saved(seed, separator, title):
    rows = [[f"p{n % 30}", str(n), "a note,\nwith; marks"] for n in range(120)]

    def split(text):
        tables = split_table("all.csv", text, Splitting(seed=seed, validation=0.2, test=0.3, group="Patient ID"))
        return {
            name: list(csv.reader(io.StringIO(data.decode()), delimiter=separator))[1:] for name, data in tables.items()
        }

    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["patient_id", "n", "note"], *rows])
    splits = split((title + text.getvalue()).encode("utf-8-sig"))
    assert splits == split(text.getvalue().encode())
    assert sorted(row for each in splits.values() for row in each) == sorted(rows)
    assert {name: len({row[0] for row in each}) for name, each in splits.items()} == {
        "test": 9,
        "validation": 6,
        "train": 15,
    }


HEADER, ROWS = "name,weight,label\n", "".join(f"p{n},{n}.5,{n % 2}\n" for n in range(20))


def split(text, name="all.csv", **rule):
    return split_table(name, text if isinstance(text, bytes) else text.encode(), Splitting(seed=0, **rule))


@pytest.mark.parametrize(
    "saved",
    [
        f"```csv\n{HEADER}{ROWS}```",
        f"Patients,,\n,,\n{HEADER}{ROWS},,\n",
        f"sep=,\n{HEADER}{ROWS}{HEADER}".replace("\n", "\r"),
        gzip.compress((HEADER + ROWS).encode()),
    ],
    ids=["fence", "title", "joined", "gzip"],
)
def test_only_a_tables_examples_are_split(saved):
    assert split(saved) == split(HEADER + ROWS)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (f"{HEADER}{ROWS}Total,200,10", "line 22 looks like a total"),
        (f"{HEADER}{ROWS}Source: the clinic", "line 22 has too few cells"),
        (f"{HEADER},kg,-\n{ROWS}", "line 2 has words where the next rows have numbers"),
        (f"{HEADER}p,1,5,0\n{ROWS}", "line 2 has 4 cells"),
        (ROWS, "line 1 holds numbers"),
        (HEADER, "has no rows below its header"),
        ('{\n"name": "p0"\n}', "line 1 is not a whole JSON record"),
        (f'{HEADER}p,1,"0\n{ROWS}', "line 2 is not valid CSV: a quote is left open"),
    ],
    ids=["total", "note", "units", "ragged", "no header", "empty", "indented JSON", "stray quote"],
)
def test_a_row_that_may_be_no_example_is_refused(saved, message):
    with pytest.raises(InputError, match=message):
        split(saved)


def test_rows_reach_the_scripts_as_they_were_written_and_each_only_once():
    unpaired = "".join(f'{n}\t"He said {n}\n' for n in range(20))
    for rows in ROWS, unpaired, "".join(f'{{"n":  {n}}}\n' for n in range(20)):
        assert sorted(b"".join(split(rows, "all.txt", header=False).values()).decode().splitlines()) == sorted(
            rows.splitlines()
        )
