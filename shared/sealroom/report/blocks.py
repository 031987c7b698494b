"""What a study's `figures` function may yield. All text is shown as text: neither HTML nor mathtext is read.

docs/reports.md has an example.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal

from sealroom._base.errors import JobError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart under each common kind of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")


@dataclass(frozen=True, kw_only=True)
class Block:
    title: str
    caption: str = ""
    label: str = ""
    """A word beside the title, such as "diagnostic" or "demonstration", for what the verdict does not rest on."""
    criteria: Sequence[str] = ()
    """The names of the criteria that it shows, which then link to it. `*` stands for any text, as in `depth_*`."""

    def shows(self, criterion: str) -> bool:
        patterns = [self.criteria] if isinstance(self.criteria, str) else self.criteria
        return any(fnmatchcase(criterion, pattern) for pattern in patterns)


@dataclass(frozen=True, kw_only=True)
class Note(Block):
    text: str
    """A blank line starts a new paragraph."""
    unused: Sequence[str] = ()
    """Dotted keys of the protocol that this run had no use for. The report says so in place of their values."""


@dataclass(frozen=True, kw_only=True)
class Table(Block):
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int | float | bool | None]]
    """Floats are shown to four significant digits. For any other form, give strings."""

    def __post_init__(self) -> None:
        # NumPy's and torch's numbers become Python's, and rows that can be read only once are kept.
        object.__setattr__(self, "rows", [list(map(_plain, row)) for row in self.rows])
        if any(len(row) != len(self.columns) for row in self.rows):
            raise JobError(f"each row of the table {self.title!r} needs {len(self.columns)} values")


def _plain(cell: Any) -> Any:
    return cell.tolist() if hasattr(cell, "tolist") else cell


@dataclass(frozen=True, kw_only=True)
class Plot(Block):
    panels: Sequence["Axes"]
    """From `sealroom.report.plots.panel`. They sit side by side and wrap on a narrow screen.

    One legend is made for them all from the `label` of what they hold, so there is no need to call `legend`.
    """


@dataclass(frozen=True)
class Track:
    """One strip of a scrubber. Each series has a value for each step; NaN leaves a gap."""

    title: str
    series: Mapping[str, Sequence[float]]
    kind: Literal["lines", "shares", "events"] = "lines"
    """`shares` stacks parts of a whole. `events` gives each series a row, marked wherever it is not zero."""


@dataclass(frozen=True, kw_only=True)
class Scrubber(Block):
    """Tracks under one slider, which shows the value of every series at the chosen step."""

    step: str = "Round"
    steps: Sequence[int]
    tracks: Sequence[Track]
    remarks: Sequence[str] = ()
    """Optionally, a line of text for each step."""

    def __post_init__(self) -> None:
        lengths = {len(values) for track in self.tracks for values in track.series.values()}
        if lengths | {len(self.remarks) or len(self.steps)} != {len(self.steps)} or len(self.steps) < 2:
            raise JobError(f"the scrubber {self.title!r} needs two or more steps, and a value for each in every series")
