"""Files and folders as inputs: their names, their way through a run, and their privacy."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest
from harness import artifact, entries, events
from jobs.support import PROTOCOL, sealroom

from sealroom._base.errors import InputError
from sealroom.audit.bundle import open_evidence
from sealroom.study.formats import decode
from sealroom_cli.run.inputs import check_room, files_of, read_inputs, supply

SECRET = b"patient 17 has the label 1"
PATHS = ("data/images", "data/big.bin", "one/scores.csv", "two/scores.csv")
GIVEN = [word for path in PATHS for word in ("--input", path)]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a/x.csv", "b/y.csv"], ["x.csv", "y.csv"]),
        (["a/x.csv", "b/x.csv", "b/y.csv"], ["a/x.csv", "b/x.csv", "y.csv"]),
        (["a/s/x.csv", "b/s/x.csv"], ["a/s/x.csv", "b/s/x.csv"]),
        (["a/s", "b/s/", "b/y.csv"], ["a/s/", "b/s/", "y.csv"]),
        (["a/s/.."], ["a/"]),
    ],
)
def test_an_input_keeps_its_base_name_unless_two_clash(tmp_path, paths, names):
    write(tmp_path, dict.fromkeys(("a/x.csv", "b/x.csv", "b/y.csv", "a/s/x.csv", "b/s/x.csv"), b"1"))
    assert list(read_inputs([tmp_path / path for path in paths])) == names


def test_a_study_sees_a_folders_files_under_their_paths(tmp_path):
    write(tmp_path, {"curves/a/0.json": b"[0]", "curves/b/0.json": b"[1]", "curves/.DS_Store": b"", "x.txt": b"x"})
    files = files_of(read_inputs([tmp_path / "curves", tmp_path / "x.txt"]))
    assert dict(files) == {"curves/a/0.json": b"[0]", "curves/b/0.json": b"[1]", "x.txt": b"x"}
    assert files.path("curves/b") == tmp_path / "curves" / "b"
    assert sorted(str(file.relative_to(files.path())) for file in files.path().rglob("*.*")) == list(files)
    for name in ("curves/../x.txt", "curves/c", "y.txt"):
        assert name not in files
        with pytest.raises(KeyError):
            files.path(name)


def test_a_pipe_is_an_input_too():
    reading, writing = os.pipe()
    os.write(writing, b"once")
    os.close(writing)
    assert list(files_of(read_inputs([Path(f"/dev/fd/{reading}")])).values()) == [b"once"]
    os.close(reading)


def test_inputs_that_cannot_be_used_are_refused_by_name(tmp_path):
    write(tmp_path, {"loop/x": b"", "broken/x": b"", "fine/x": b""})
    (tmp_path / "loop" / "again").symlink_to(".")
    (tmp_path / "broken" / "link").symlink_to("nowhere")
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate((1 << 40) + 1)
    for names, message in (
        (["loop"], "again is a link to a folder that holds it"),
        (["broken"], "cannot read .*link: No such file"),
        (["huge"], "the limit for one file or folder"),
        (["fine/x", "fine/x"], "is given twice"),
        (["y" * 300], "File name too long"),
    ):
        with pytest.raises(InputError, match=message):
            read_inputs([tmp_path / name for name in names])
    with pytest.raises(InputError, match="is inside the input"):
        check_room(read_inputs([tmp_path / "fine"]), tmp_path / "fine" / "runs" / "one")


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A folder with the inputs, a finished `run` on them, and its `bundle.zip`."""
    place = tmp_path_factory.mktemp("bulky")
    write(place, {f"data/images/{n % 3}/{n}.txt": SECRET * (n + 1) * 150 for n in range(30)})
    write(place, {"data/big.bin": SECRET * 100_000, "one/scores.csv": SECRET, "two/scores.csv": SECRET * 2})
    assert "Verdict: GO" in sealroom("run", "bulky", "--dir", "run", "--workers", "2", *GIVEN, cwd=place).stdout
    said = sealroom("export", "run", "-o", "bundle.zip", cwd=place).stderr
    assert "withheld, and named by hash only: big.bin, images/, one/scores.csv, two/scores.csv" in said
    return place


@pytest.mark.slow
def test_every_fit_reads_the_trainers_one_copy(place):
    one, other = (decode(".json", artifact(place / "run", fit["measurements"])) for fit in events(place / "run", "fit"))
    for name in ("big.bin", "images/"):
        assert one[name] == other[name]
        assert Path(one[name]).is_relative_to(place / "run" / "roles" / "trainer")
    said = [entry["statement"] for entry in entries(place / "run") if entry["statement"]["role"] == "trainer"]
    sent = [each["event"]["artifacts"][0] for each in said if each["event"].get("route") == "PUT /files"]
    assert len(sent) == len(set(sent)) == 3
    assert not [*(place / "run" / "roles").glob("*/fits/*"), *(place / "run").rglob(".draft-*")]


@pytest.mark.slow
def test_neither_the_ledger_nor_the_evidence_nor_the_bundle_holds_an_input(place):
    public = [place / "bundle.zip", *(place / "run/evidence").rglob("*"), *(place / "run/roles/ledger").rglob("*")]
    assert not [file for file in public if file.is_file() and SECRET in file.read_bytes()]
    assert "Held by hash only: big.bin, images/" in sealroom("verify", place / "bundle.zip").stdout


@pytest.mark.slow
def test_a_replay_takes_the_inputs_back_by_hash_or_names_what_it_lacks(place, tmp_path):
    assert "needs big.bin" in sealroom("replay", "bundle.zip", cwd=place, expect=3).stdout
    shutil.copytree(place / "data" / "images", tmp_path / "renamed")
    sealroom("replay", "bundle.zip", "--input", tmp_path / "renamed", *GIVEN[2:], cwd=place)
    sealroom("replay", "run", cwd=place)
    sealroom("replay", "bundle.zip", "--input", ".", cwd=place)
    for wrong in ("data/images/0", "data/images/0/0.txt"):
        said = sealroom("replay", "bundle.zip", "--input", wrong, cwd=place, expect=2).stderr
        assert "unlike the run's inputs: big.bin" in said


@pytest.mark.slow
def test_a_search_hashes_only_so_much_of_what_has_no_inputs_name(place, tmp_path, monkeypatch):
    shutil.copy(place / "data" / "big.bin", tmp_path / "renamed")
    shutil.copytree(place / "data" / "images", tmp_path / "inner" / "images")
    for allowance, expected in ((0, {"images"}), (1 << 30, {"images", "renamed"})):
        monkeypatch.setattr("sealroom_cli.run.inputs.MAX_SEARCHED_BYTES", allowance)
        with open_evidence(place / "bundle.zip") as stored:
            supply(stored, [tmp_path])
            assert {path.name for path in stored.supplied.values()} == expected


@pytest.mark.slow
def test_export_includes_the_inputs_when_told_to(place, tmp_path):
    said = sealroom("export", "run", "-o", tmp_path / "all.zip", "--include-inputs", cwd=place).stderr
    assert "Inputs included: big.bin, images/" in said
    sealroom("replay", tmp_path / "all.zip")
    sealroom("export", tmp_path / "all.zip", "-o", tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == (place / "bundle.zip").read_bytes()


@pytest.mark.slow
def test_an_amendment_keeps_the_inputs_and_can_make_them_public(place, tmp_path):
    shutil.copytree(place / "run", tmp_path / "run")
    (tmp_path / "public.toml").write_text(PROTOCOL.read_text() + "public_inputs = true\n")
    sealroom("amend", "run", "public.toml", "--reason", "The patients agreed", cwd=tmp_path)
    assert "Verdict: GO" in sealroom("run", "public.toml", "--dir", "run", cwd=tmp_path).stdout
    assert "Inputs included: big.bin" in sealroom("export", "run", "-o", "public.zip", cwd=tmp_path).stderr
    with zipfile.ZipFile(tmp_path / "public.zip") as whole, zipfile.ZipFile(tmp_path / "cut.zip", "w") as cut:
        for name in whole.namelist():
            if whole.read(name) != SECRET:
                cut.writestr(name, whole.read(name))
    assert "is missing" in sealroom("verify", tmp_path / "cut.zip", expect=1).stderr
