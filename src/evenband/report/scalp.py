"""Scalp maps."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evenband.report.page import MUTED, Plot, label, plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

Sites = Mapping[str, tuple[float, float, float]]

_CENTRE = (0.0, 0.015, 0.04)  # of a sphere that fits the head, in metres
_RIM = np.radians(102)  # from the vertex to the drawn outline
_FEWEST_TO_INTERPOLATE = 9
_LEAST_BREADTH = 0.3  # of the cap in its narrowest direction, in head radii
_PIXELS = 48
_TITLE_INCHES, _ROW_INCHES = 0.25, 1.3


def scalp_maps(
    rows: Mapping[str, Mapping[str, Sequence[float]]],
    columns: Sequence[str],
    sites: Sites,
    unit: str,
    caption: str,
    name: str,
) -> Plot:
    """Each row has, for each channel, a value in each column. All share one scale."""
    numbers = pd.DataFrame(
        [(row, channel, *values) for row, own in rows.items() for channel, values in own.items()],
        columns=["map", "channel", *columns],
    )
    shown = numbers[list(columns)].to_numpy()
    limit, is_signed = np.abs(shown).max(), bool((shown < 0).any())
    left, height = 0.05 * any(rows), _TITLE_INCHES + _ROW_INCHES * len(rows)
    top, width = 1 - _TITLE_INCHES / height, (0.9 - left) / len(columns)

    def draw(figure: "Figure") -> None:
        figure.set_layout_engine(None)  # it would take longer than the maps themselves
        for n, (row, own) in enumerate(rows.items()):
            bottom, size = top * (1 - (n + 1) / len(rows)), top / len(rows)
            for column in range(len(columns)):
                axes = figure.add_axes((left + column * width, bottom, width, size))
                values = {channel: means[column] for channel, means in own.items()}
                image = _scalp_map(axes, values, sites, limit, is_signed)
                axes.set_axis_off()
            title = label(row, 30).replace(" − ", "\n− ")
            figure.text(left / 2, bottom + size / 2, title, rotation=90, ha="center", va="center")
        for column, title in enumerate(columns):
            figure.text(left + (column + 0.5) * width, top, title, ha="center", va="bottom")
        length = _ROW_INCHES * 0.8 / height
        figure.colorbar(
            image, figure.add_axes((0.91, (top - length) / 2, 0.008, length)), label=unit
        )

    return plot(draw, f"{caption} The nose is up.", height, name=name, numbers=numbers)


def _scalp_map(
    axes: "Axes", values: Mapping[str, float], sites: Sites, limit: float, is_signed: bool
) -> "ScalarMappable":
    """A small cap is drawn as dots, since a map would show what was never measured."""
    from mne.viz import plot_topomap

    names = [name for name in values if name in sites]
    x, y, z = (np.reshape([sites[name] for name in names], (-1, 3)) - _CENTRE).T
    flat = np.arctan2(np.hypot(x, y), z) / _RIM * np.exp(1j * np.arctan2(y, x))
    points, shown = np.c_[flat.real, flat.imag], np.array([values[name] for name in names])
    limit = max(limit, 1e-3)
    colours, low = ("RdBu_r", -limit) if is_signed else ("Oranges", 0)
    is_wide = (
        len(set(flat)) >= _FEWEST_TO_INTERPOLATE
        and np.linalg.eigvalsh(np.cov(points.T))[0] > _LEAST_BREADTH**2
    )
    if is_wide:
        options = {"contours": 0, "res": _PIXELS, "sphere": 1.0, "extrapolate": "head"}
        image, _ = plot_topomap(
            shown, points, axes=axes, cmap=colours, vlim=(low, limit), show=False, **options
        )
        return image
    outline = np.exp(1j * np.linspace(0, 2 * np.pi, 49))
    axes.plot(outline.real, outline.imag, [-0.12, 0, 0.12], [0.99, 1.12, 0.99], color=MUTED, lw=0.8)
    axes.set(xlim=(-1.25, 1.25), ylim=(-1.25, 1.25), aspect="equal")
    return axes.scatter(
        flat.real, flat.imag, 70, shown, cmap=colours, vmin=low, vmax=limit, ec=MUTED, lw=0.5
    )
