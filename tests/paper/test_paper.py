import csv
import io
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from harness import sealroom
from hypothesis import given, settings
from hypothesis import strategies as st

from sealroom.author import InputError
from sealroom.paper.files import Paper, files_in, write_files
from sealroom.paper.spreadsheet import csv_of
from sealroom.paper.tables import Tables
from sealroom.report.blocks import Plot, Table
from sealroom.report.plots import house_style, panel

TEXTS = [
    r"\input{nowhere} $x_1^2$ 50% a&b #1 ~ ^^5c",
    "[1cm] lr",
    "*star",
    r'--lr <a|b> "q" `t` \\ \end{tabular} }',
    "=1+1",
]
GREEK = "\N{GREEK SMALL LETTER BETA} \N{GREATER-THAN OR EQUAL TO} caf\N{LATIN SMALL LETTER E WITH ACUTE}"
SCORES = "table-scores-on-development-data.csv"


def rows_in(data):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def plot(text):
    axes = panel(text, x=text)
    axes.plot([1, 2], [1, 1000], label=text)
    axes.set_yscale("log")
    return Plot(title=text, caption=text, panels=[axes])


def paper_with(*texts):
    paper = Paper()
    with house_style():
        for text in texts:
            paper.add_plot(plot(text))
    return paper


def printed(folder, name):
    """The text of a PDF, which is first made by pdfLaTeX if `name` is a .tex file."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("pdflatex or pdftotext is not on PATH")
    if name.endswith(".tex"):
        done = subprocess.run(["pdflatex", "-interaction=nonstopmode", name], cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]
    return subprocess.check_output(["pdftotext", "-layout", name[:-3] + "pdf", "-"], cwd=folder).decode()


def test_csv_keeps_every_digit_and_holds_no_formula():
    cells = [0.1 + 0.2, -3, None, True, "-0.5", "=1+1", " @SUM(A1)", "-2+3", "\t=1", "a;=1", [1, 2.5], "\u6570"]
    data = csv_of(Table(title="", columns=["+x"], rows=[[cell] for cell in cells]))
    assert [cell for [cell] in rows_in(data)] == [
        *("'+x", "0.30000000000000004", "-3", "", "True", "-0.5", "'=1+1", "' @SUM(A1)", "'-2+3", "'\t=1"),
        *("a;=1", "[1, 2.5]", "\u6570"),
    ]
    assert data.startswith(b"\xef\xbb\xbf")
    assert b'"a;=1"' in data


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.text(st.sampled_from("=+-@'\",;\n\r\t a1\u00e9")), min_size=1, max_size=4))
def test_csv_gives_any_text_back(texts):
    for text, cell in zip(texts, rows_in(csv_of(Table(title="", columns=texts, rows=[])))[0], strict=True):
        assert cell in (text, f"'{text}")
        assert not cell.lstrip().startswith(("=", "@"))


def test_a_plots_text_is_not_mathtext_or_markup():
    text = "$\\x{$ </svg> & \x1b"
    paper = paper_with(text)
    shown = [each.text for each in ElementTree.fromstring(paper.files["figure-x-svg.svg"]).iter() if each.text]
    assert shown.count(text.replace("\x1b", "\N{REPLACEMENT CHARACTER}")) == 3
    assert "1,000" in shown
    assert b"/Type3" not in paper.files["figure-x-svg.pdf"]


def test_names_are_distinct_and_a_font_that_lacks_a_script_is_told():
    paper = paper_with("\u6570", "../..")
    assert list(paper.files) == ["figure.pdf", "figure.svg", "figure-2.pdf", "figure-2.svg"]
    paper.add_preview("\u0416", "")
    assert [notice.split()[0] for notice in paper.notices] == ["figure.pdf", "preview.tex"]


@pytest.mark.slow
def test_latex_prints_text_as_it_was_written(tmp_path):
    paper = paper_with(TEXTS[0])
    texts = Table(title=TEXTS[3], columns=[TEXTS[1]], rows=[[text] for text in [*TEXTS, GREEK, "a\n\nb\0", "x" * 99]])
    large = Table(title="Large", columns=[f"column_{n}" for n in range(20)], rows=[[-n - 0.5] * 20 for n in range(99)])
    for table in (texts, large):
        paper.add_table(Tables(table, table))
    paper.add_preview(TEXTS[0], GREEK)
    write_files(paper.files, tmp_path)
    page = "".join(printed(tmp_path, "preview.tex").split())
    assert [text for text in [*TEXTS, "column_19", "98.5"] if "".join(text.split()) not in page] == []
    assert paper.notices == []
    assert "Overfull \\hbox" not in (tmp_path / "preview.log").read_text("latin-1")


def test_only_its_own_files_are_replaced(tmp_path):
    write_files({"a.tex": b"first", "b.tex": b"first"}, tmp_path)
    write_files({"a.tex": b"second", "b.tex": b"second"}, tmp_path)
    (tmp_path / "b.tex").write_text("edited")
    with pytest.raises(InputError, match=r"b\.tex was made or changed"):
        write_files({"a.tex": b"third", "b.tex": b"third"}, tmp_path)
    assert [(tmp_path / name).read_text() for name in ("a.tex", "b.tex")] == ["second", "edited"]


@pytest.mark.slow
def test_a_run_and_its_bundle_give_the_same_files(finished):
    def written(source, **options):
        names = finished.sealroom("paper", source, "-o", f"from-{source}", **options).stdout.split()
        return {name.partition("/")[2]: (finished.root / name).read_bytes() for name in names}

    files, summary = written("run"), finished.status()
    assert files == written(finished.export().name)
    assert [float(row[2]) for row in rows_in(files["table-criteria.csv"])[1:]] == [
        c["value"] for c in summary["criteria"]
    ]
    assert [row[0] for row in rows_in(files[SCORES])[1:]] == [fit["id"] for fit in summary["fits"]]
    assert any(name.endswith(".pdf") for name in files)
    assert b"(standing: rehearsal)." in files["preview.tex"]
    assert summary["verdict"] in printed(finished.root / "from-run", "preview.tex")

    done = sealroom("paper", finished.folder, "-o", finished.root / "bare", expect=1)
    assert "figures are missing: no study named 'slopes'" in done.stderr
    assert len(rows_in((finished.root / "bare" / SCORES).read_bytes())) == 1 + len(summary["fits"])

    assert "add --bundled-code" in done.stderr
    sealroom("paper", "bundle.zip", "-o", "bundled", "--bundled-code", "--unsandboxed", cwd=finished.root)
    assert files_in(finished.root / "bundled") == files


def test_only_a_papers_own_kinds_of_file_are_taken_from_bundled_code(tmp_path):
    for name in ("figure-loss_2.pdf", "latexmkrc", "table-a.csv.sh"):
        (tmp_path / name).write_text("made")
    (tmp_path / "table-link.csv").symlink_to(tmp_path / "latexmkrc")
    assert files_in(tmp_path) == {"figure-loss_2.pdf": b"made"}
