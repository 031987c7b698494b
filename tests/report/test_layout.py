"""Whatever a study puts in its results, tables and tracks is shown, or refused by name."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealroom._base.errors import JobError
from sealroom._base.text import duration, figure
from sealroom.evaluation.changes import rows_of
from sealroom.report.blocks import Scrubber, Table, Track
from sealroom.report.defaults import dots
from sealroom.report.layout import lay_out
from sealroom.report.plots import house_style
from sealroom.report.render import render
from sealroom.report.terms import Glossary
from sealroom.report.tracks import draw_track

KEYS = st.sampled_from(["a", "b", "items", "<i>"])
DOCUMENTS = st.recursive(
    st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


def numbers(value):
    if isinstance(value, dict | list):
        return [number for item in (value.values() if isinstance(value, dict) else value) for number in numbers(item)]
    return [value] if isinstance(value, int) else []


def shown(layout):
    own = numbers([layout.lines, layout.table.rows if layout.table else []])
    return own + [number for part in layout.parts.values() for number in shown(part)]


@given(st.dictionaries(KEYS, DOCUMENTS))
def test_a_layout_shows_every_value_once(document):
    assert sorted(shown(lay_out(document))) == sorted(numbers(document))


def test_wide_records_are_turned():
    table = lay_out({seed: {f"m{n}": 10 * row + n for n in range(8)} for row, seed in enumerate("xy")}).table
    assert (table.columns, table.rows[3]) == (["", "x", "y"], ["m3", 3, 13])


def test_deep_results_are_not_lost():
    document = 7
    for _ in range(100):
        document = {"inner": document}
    assert shown(lay_out(document)) == [7]


@pytest.mark.parametrize(
    ("value", "text"),
    [(2026071601, "2026071601"), (57344.4, "57344"), (1 / 17, "0.05882"), (False, "no"), ([[1 / 3]], "[[0.3333]]")],
)
def test_figures(value, text):
    assert figure(value) == text


@pytest.mark.parametrize(("seconds", "text"), [(0, "0.0 s"), (59.96, "1 min 0 s"), (48 * 3600 + 90, "48 h 1 min")])
def test_durations(seconds, text):
    assert duration(seconds) == text


@pytest.mark.filterwarnings("error")
@given(st.lists(st.floats(width=32), min_size=2), st.sampled_from(["lines", "shares", "events"]))
def test_any_values_make_a_valid_path(values, kind):
    for trace in draw_track(Track("", {"a": values, "b": values[::-1]}, kind)).traces:
        assert set(trace.path) <= set("MLVhvz0123456789.- ")
        assert len(trace.readings) == len(values)


def test_a_line_breaks_at_a_gap():
    (trace,) = draw_track(Track("", {"a": [0, 2, math.nan, 1]})).traces
    assert trace.path == "M0.5 98.0h0L1.5 2.0M3.5 50.0h0"


def test_a_table_shows_numpys_numbers_as_pythons_and_a_hash_whole():
    rows = (["a" * 64, np.float32(1 / 3), np.True_] for _ in range(2))
    shown = render("blocks/table.html", block=Table(title="", columns=["b" * 64, "Share", "Met"], rows=rows))
    assert shown.striptags().split() == ["b" * 64 + "ShareMet", *["a" * 64 + "0.3333yes"] * 2]


def test_one_pattern_of_criteria_may_stand_without_its_list():
    table = Table(title="", columns=[], rows=[], criteria="depth_*")
    assert (table.shows("depth_8"), table.shows("margin")) == (True, False)


@pytest.mark.filterwarnings("error")
def test_long_names_leave_room_for_the_dots():
    with house_style():
        axes = dots({letter * 80: [1, 10**400, math.nan] for letter in "ab"})
        axes.figure.draw_without_rendering()
    first, second = (label.get_window_extent() for label in axes.get_xticklabels())
    assert 0 <= first.x0 < first.x1 < second.x0 < second.x1 <= axes.figure.bbox.x1
    assert first.y0 >= 0
    assert axes.bbox.height > 2 * axes.figure.dpi
    assert axes.get_xticklabels()[0].get_text().endswith("(2 without a value)")


def test_ragged_data_is_refused():
    with pytest.raises(JobError, match="'Costs' needs 2 values"):
        Table(title="Costs", columns=["a", "b"], rows=[[1]])
    with pytest.raises(JobError, match="'Belief' needs"):
        Scrubber(title="Belief", steps=range(3), tracks=[Track("", {"a": [1, 2]})])


@pytest.mark.parametrize(
    ("old", "new", "rows"),
    [
        ([1, 2], [1, 2, 3, 4], [("key[2]", None, "3, 4")]),
        ([1, 2, 3], [1, 3], [("key[1]", "2", None)]),
        (
            [{"depth": 8, "bar": 0.9}, {"depth": 64, "bar": 0.9}],
            [{"depth": 8, "bar": 0.9}, {"depth": 64, "bar": 0.8}],
            [("key[1].bar", 0.9, 0.8)],
        ),
        ([1], [True], [("key[0]", 1, True)]),
    ],
)
def test_a_change_inside_a_list_is_shown_as_the_items_that_differ(old, new, rows):
    assert list(rows_of("key", old, new)) == rows


@given(DOCUMENTS, DOCUMENTS)
def test_documents_that_differ_have_a_row_to_show_for_it(old, new):
    assert bool(list(rows_of("key", old, new))) == (old != new)


def test_a_term_is_defined_once_where_a_reader_first_meets_it():
    glossary = Glossary({"LATE": "a mean", "new reader": "a network"})
    assert list(glossary.first_used_in('<p class="fit">It is late for <code>arm</code>, and for outfits.</p>')) == []
    assert list(glossary.first_used_in("<p>New\n readers of LATE fits</p>")) == ["new reader", "LATE", "fit"]
    assert list(glossary.first_used_in("<p>LATE</p>")) == []
