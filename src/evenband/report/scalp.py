"""Scalp maps."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from evenband.report.page import MUTED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

Sites = Mapping[str, tuple[float, float, float]]

_CENTRE = (0.0, 0.015, 0.04)  # of a sphere that fits the head, in metres
_RIM = np.radians(102)  # from the vertex to the drawn outline
_FEWEST_TO_INTERPOLATE = 9
_LEAST_BREADTH = 0.3  # of the cap in its narrowest direction, in head radii
_PIXELS = 48


def scalp_map(
    axes: "Axes", values: Mapping[str, float], sites: Sites, limit: float, is_signed: bool
) -> "ScalarMappable":
    """Nose up. A small cap is drawn as dots, since a map would show what was never measured."""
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
    axes.set(xlim=(-1.25, 1.25), ylim=(-1.25, 1.25), aspect="equal", xticks=[], yticks=[])
    axes.set_frame_on(False)
    return axes.scatter(
        flat.real, flat.imag, 70, shown, cmap=colours, vmin=low, vmax=limit, ec=MUTED, lw=0.5
    )
