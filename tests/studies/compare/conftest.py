import json
import shutil
from pathlib import Path

import pytest
from harness import sealroom

from sealroom_cli.commands.new import new


class Comparison:
    """A project of scripts, to edit and run."""

    def __init__(self, root):
        self.root, self.folder = root, root / "runs" / "study"

    def edit(self, name, old, new):
        file = self.root / name
        assert file.read_text().count(old) == 1
        file.write_text(file.read_text().replace(old, new))
        return self

    def sealroom(self, *arguments, expect=0, **variables):
        return sealroom(*arguments, expect=expect, cwd=self.root, env={"COLUMNS": "500", **variables})

    def run(self, expect=0):
        return self.sealroom("run", "study.toml", expect=expect)

    def status(self):
        return json.loads(self.sealroom("status", self.folder, "--json").stdout)

    def in_three_files(self):
        header, *rows = (self.root / "data.csv").read_text().splitlines(keepends=True)
        for name, part in {"train": rows[:600], "validation": rows[600:800], "test": rows[800:]}.items():
            (self.root / "data" / f"{name}.csv").parent.mkdir(exist_ok=True)
            (self.root / "data" / f"{name}.csv").write_text("".join([header, *part]))
        (self.root / "data.csv").unlink()
        self.edit("study.toml", 'table = "data.csv"', 'train = "data/train.csv"\nvalidation = "data/validation.csv"')
        return self.edit("study.toml", "split = { seed = 0, validation = 0.2, test = 0.2 }", 'test = "data/test.csv"')


def numpy_comparison(folder):
    """The project that `sealroom new` writes, with scripts that spare each run the import of PyTorch."""
    new(folder)
    (folder / "model.py").unlink()
    for script in Path(__file__).with_name("numpy_scripts").glob("*.py"):
        shutil.copy(script, folder)
    return Comparison(folder)


@pytest.fixture
def comparison(tmp_path):
    return numpy_comparison(tmp_path / "mine")


@pytest.fixture
def compared(made_once, tmp_path):
    """A copy of that project, with its data in three files and a finished run."""

    def make(folder):
        numpy_comparison(folder).in_three_files().edit("study.toml", "seeds = 5", "seeds = 3").run()

    return Comparison(shutil.copytree(made_once("the comparison", make), tmp_path / "mine"))
