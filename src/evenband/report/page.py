"""The building blocks of a report. Every string given to them is shown as plain text."""

import base64
import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypedDict

import jinja2
import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, MUTED, FAINT = "#1f2933", "#6b7785", "#e4e8ed"
# Told apart with the common kinds of colour blindness.
COLOURS = ("#1f6fb2", "#e07b1a", "#1a9a77", "#c2508f", "#7a5cc4", "#a88a00", "#4bb1dc", "#b5392c")


class Line(TypedDict):
    color: str
    lw: float
    ls: tuple[float, tuple[float, float]]


DASHED = Line(color=MUTED, lw=1, ls=(0, (3, 3)))  # a level to compare with, such as chance
WIDTH = 9.2  # inches that fill the page's column

_STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "svg.fonttype": "none",  # the browser draws the text, in whatever script
    "svg.hashsalt": "evenband",
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.edgecolor": "#b8c0ca",
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    **{f"{axis}tick.color": "#b8c0ca" for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
}
_PAGE_FONT = b"<style>text{font-family:system-ui,sans-serif!important}</style></svg>"
_NUMBER = re.compile(r"[-+−–±%†‡,.\d\s()\[\]/e]*(?:to [-+−.\d]+\)?)?")


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal["plain", "note"] = "plain"
    kind: ClassVar[str] = "paragraph"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    kind: ClassVar[str] = "bullets"


@dataclass(frozen=True)
class Cell:
    text: str
    strong: bool = False
    shade: float = 0.0  # from 0, white, to 1, blue, or to -1, orange

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    """An empty `header` makes a list of names and values. Columns of figures align right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    kind: ClassVar[str] = "table"

    @property
    def numeric(self) -> list[bool]:
        return [
            place > 0 and bool(self.header) and all(_NUMBER.fullmatch(str(cell)) for cell in column)
            for place, column in enumerate(zip(*self.rows, strict=True))
        ]


@dataclass(frozen=True)
class Plot:
    """Made by `plot`."""

    svg: bytes
    caption: str
    name: str
    numbers: pd.DataFrame
    kind: ClassVar[str] = "plot"

    @property
    def uri(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


@dataclass(frozen=True)
class Subsection:
    """Blocks under a subheading: open, `folded` until clicked, or `side_by_side`."""

    title: str
    blocks: Sequence["Block"]
    folded: bool = False
    side_by_side: bool = False
    kind: ClassVar[str] = "subsection"


Block = Paragraph | Bullets | Table | Plot | Subsection


@dataclass(frozen=True)
class Section:
    """The page opens with `answer`, and then every section's `summary` and `warnings`."""

    title: str
    blocks: Sequence[Block]
    summary: Sequence[str] = ()
    warnings: Sequence[str] = ()
    answer: Sequence[str] = ()


def plot(
    draw: Callable[["Figure"], object],
    caption: str,
    height: float = 3.0,
    width: float = WIDTH,
    *,
    name: str = "plot",
    numbers: pd.DataFrame | None = None,
) -> Plot:
    """Call `draw` with an empty figure in the page's style. Sizes are in inches.

    `figures/` gets it under `name`, beside `numbers`: by default, the points of its lines.
    Mathtext is off, so a logarithmic axis needs `log_axis`.
    """
    from matplotlib import style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The bundled font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure)
        if engine := figure.get_layout_engine():  # left to `savefig`, all would be drawn twice
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    numbers = _points(figure) if numbers is None else numbers
    return Plot(svg.getvalue().replace(b"</svg>", _PAGE_FONT), caption, name, numbers)


def _points(figure: "Figure") -> pd.DataFrame:
    rows = [
        (place, axes.get_title("left") or axes.get_ylabel(), _series(line.get_label(), n), x, y)
        for place, axes in enumerate(figure.axes, 1)
        for n, line in enumerate(axes.lines, 1)
        if line.get_transform() is axes.transData  # the others mark a level, such as chance
        for x, y in np.asarray(line.get_xydata())
    ]
    return pd.DataFrame(rows, columns=["panel", "title", "series", "x", "y"])


def _series(name: object, place: int) -> str:
    return f"line {place}" if str(name).startswith("_") else str(name)


def log_axis(axes: Any, which: Literal["x", "y"]) -> None:
    """A logarithmic scale whose ticks are plain numbers."""
    from matplotlib.ticker import LogLocator, NullLocator

    getattr(axes, f"set_{which}scale")("log")
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_locator(NullLocator())


def label(text: object, most: int = 34) -> str:
    """Users' text for a plot: on one line, and cut in the middle if it would crowd the axes."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[-(most // 2 - 1) :]}"
    # Matplotlib leaves a name that starts with an underscore out of a legend.
    return f"\N{ZERO WIDTH SPACE}{shown}" if shown.startswith("_") else shown


def colours(count: int, ordered: bool = False) -> list[Any]:
    """The page's colours; a gradient for `ordered` things such as bands, or for many."""
    if not ordered and count <= len(COLOURS):
        return list(COLOURS[:count])
    from matplotlib import colormaps

    gradient = colormaps["viridis" if ordered else "turbo"]
    return [gradient(0.05 + 0.85 * place / max(count - 1, 1)) for place in range(count)]


def number(value: float | None, decimals: int = 3, signed: bool = False) -> str:
    """A figure for a table or a sentence; a dash where there is none."""
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:{'+' if signed else ''}z,.{decimals}f}".replace("-", "−")


def span(interval: Sequence[float | None] | None, decimals: int = 3, signed: bool = False) -> str:
    if not interval or None in interval:
        return "–"
    return " to ".join(number(end, decimals, signed) for end in interval)


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evenband.report", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        title=title, subtitle=subtitle, sections=sections
    )
