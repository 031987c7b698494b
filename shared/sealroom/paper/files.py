"""All of a run's files for a paper, and writing them without harm to the user's own."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from sealroom._base.atomic import write_atomically
from sealroom._base.encoding import sha256
from sealroom._base.errors import InputError
from sealroom.evaluation.evidence import Evidence
from sealroom.paper.drawings import drawings_of
from sealroom.paper.latex import PREAMBLE, escaped, latex_of
from sealroom.paper.spreadsheet import csv_of
from sealroom.paper.tables import Tables, criteria_table, score_tables
from sealroom.report.blocks import Block, Plot, Table
from sealroom.report.figures import blocks_of

PREVIEW = "preview.tex"
WRITTEN = ".sealroom-paper"
"""The hash of each file that was written to a folder, so that a later one may take its place."""

_PAGE_INCHES = 8.9
_WIDE_PAGE = r"""\setlength{\textwidth}{17cm}\setlength{\oddsidemargin}{-0.5cm}\setlength{\parindent}{0pt}
\begin{document}\raggedright
"""


@dataclass
class Paper:
    files: dict[str, bytes] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    fault: Exception | None = None
    """What stopped the study's figures. All that came before it is kept."""
    _sections: list[str] = field(default_factory=list)
    _stems: set[str] = field(default_factory=set)

    def add_table(self, tables: Tables) -> None:
        stem = self._stem("table", tables.data)
        self.files[f"{stem}.csv"] = csv_of(tables.data)
        self._add_latex(f"{stem}.tex", latex_of(tables.printed))
        self._add_section(tables.data, rf"{{\small\input{{{stem}}}}}")

    def add_plot(self, plot: Plot) -> None:
        stem, included = self._stem("figure", plot), []
        for number, drawing in enumerate(drawings_of(plot), 1):
            name = f"{stem}_{number}" if len(plot.panels) > 1 else stem
            self.files |= {f"{name}.pdf": drawing.pdf, f"{name}.svg": drawing.svg}
            included.append(rf"\includegraphics[width={drawing.inches / _PAGE_INCHES:.2f}\linewidth]{{{name}.pdf}}")
            if drawing.lacks_glyphs:
                self.notices.append(f"{name}.pdf shows boxes for characters that its font lacks. The SVG has them all.")
        self._add_section(plot, "\n".join(included))

    def add_preview(self, title: str, text: str) -> None:
        """A document that shows everything added so far, with the captions."""
        head = f"{PREAMBLE}{_WIDE_PAGE}\\section*{{{escaped(title)}}}\n{escaped(text)}\n"
        self._add_latex(PREVIEW, "\n".join([head, *self._sections, "\\end{document}\n"]))

    def _add_latex(self, name: str, text: str) -> None:
        self.files[name] = text.encode()
        if not text.isascii():
            self.notices.append(
                f"{name} has characters that pdfLaTeX lacks. Use XeLaTeX or LuaLaTeX, with a font for them."
            )

    def _add_section(self, block: Block, body: str) -> None:
        title = f"{block.title} ({block.label})" if block.label else block.title
        self._sections.append(f"\\subsection*{{{escaped(title)}}}\n{escaped(block.caption)}\n\n\\medskip\n{body}\n")

    def _stem(self, kind: str, block: Block) -> str:
        """A name that no other block has, and that any file system and LaTeX take."""
        plain = unicodedata.normalize("NFKD", block.title).encode("ascii", "ignore").decode().lower()
        first = "-".join([kind, *re.findall(r"[a-z0-9]+", plain[:60])])
        stem = next(stem for n in count(1) if (stem := first + f"-{n}" * (n > 1)) not in self._stems)
        self._stems.add(stem)
        return stem


def paper_of(evidence: Evidence) -> Paper:
    if not (decision := evidence.decision):
        raise InputError("the run has no verdict yet, so it has no tables or figures for a paper")
    paper = Paper()
    for tables in (criteria_table(decision.criteria), *score_tables(evidence)):
        paper.add_table(tables)
    try:
        for block in blocks_of(evidence):
            if isinstance(block, Plot):
                paper.add_plot(block)
            elif isinstance(block, Table):
                paper.add_table(Tables(block, block))
    except Exception as fault:
        paper.fault = fault
    amended = ", amended after results" if evidence.revision.after_results else ""
    verdict = f"Verdict: {decision.verdict} (standing: {evidence.standing}{amended}). {decision.explanation}"
    paper.add_preview(evidence.common_protocol.title, verdict)
    return paper


def files_in(folder: Path) -> dict[str, bytes]:
    """A paper's files in a folder that untrusted code has written to. Links and any other names are left out."""
    names = rf"(table|figure)[a-z0-9_-]*\.(csv|tex|pdf|svg)|{re.escape(PREVIEW)}"
    paths = (path for path in sorted(folder.iterdir()) if re.fullmatch(names, path.name))
    return {path.name: path.read_bytes() for path in paths if path.is_file() and not path.is_symlink()}


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    """Write all, or none if that would replace a file that the user made or changed."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output must be a folder")
    record = folder / WRITTEN
    ours = set(record.read_text("ascii", "ignore").split()) if record.exists() else set()
    ours |= set(map(sha256, files.values()))
    if theirs := [
        name for name in files if (folder / name).exists() and sha256((folder / name).read_bytes()) not in ours
    ]:
        raise InputError(
            f"{folder / theirs[0]} was made or changed by someone else, so nothing was written. "
            "Move it, or choose another folder."
        )
    write_atomically(record, "".join(f"{digest}\n" for digest in sorted(ours)).encode())
    for name, data in files.items():
        write_atomically(folder / name, data)
