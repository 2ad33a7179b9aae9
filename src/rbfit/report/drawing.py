"""The page's tables, and its plots as inline SVG. The user's text is never markup or maths."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup
from matplotlib import style as styles
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from rbfit.tables.text import printable

BLUE, ORANGE, GREY = "#1f66b0", "#d9661f", "#70757c"
MAX_CHARACTERS = 40  # a longer name would squeeze its plot
STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rbfit",
    "text.parse_math": False,
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.framealpha": 0.85,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Plot:
    title: str
    svg: Markup
    reading: str


@dataclass(frozen=True)
class Listing:
    title: str
    reading: str
    header: list[str]
    rows: list[list[str]]


@contextmanager
def style() -> Iterator[None]:
    with styles.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        yield


def short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 1] + "…"


def _tick(value: float, _position: int) -> str:
    return f"{value:,.10g}" if 1e4 <= abs(value) < 1e10 else f"{value:.10g}"


def axes(x_label: str, y_label: str, *, log_x: bool = False, height: float = 3.3) -> Axes:
    ax = Figure(figsize=(4.7, height), layout="constrained").add_subplot()
    ax.set(xlabel=printable(x_label), ylabel=printable(y_label))
    if log_x:
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(_tick))
    return ax


def finished(ax: Axes, title: str, reading: str) -> Plot:
    assert isinstance(ax.figure, Figure)
    out = io.StringIO()
    ax.figure.savefig(
        out, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    svg = out.getvalue()
    return Plot(title, Markup(svg[svg.index("<svg") :]), reading)
