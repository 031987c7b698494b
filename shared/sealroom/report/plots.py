"""Matplotlib in the house style. Nothing else in Sealroom imports it."""

from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_WIDTHS = {"third": 2.9, "half": 4.35, "full": 8.7}


def panel(
    title: str = "", *, x: str = "", y: str = "", width: Literal["third", "half", "full"] = "half", height: float = 2.7
) -> Axes:
    """Axes on a figure of their own. `width` is a share of the page and `height` is in inches.

    Prefer several narrow panels to a full one, which a phone has to scroll.
    """
    axes = Figure(figsize=(_WIDTHS[width], height), layout="constrained").add_subplot()
    axes.set(title=title, xlabel=x, ylabel=y)
    return axes
