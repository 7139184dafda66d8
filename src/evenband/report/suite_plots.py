"""A suite's plots."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evenband.report.page import (
    COLOURS,
    DASHED,
    MUTED,
    WIDTH,
    Plot,
    colours,
    label,
    log_axis,
    number,
    plot,
)
from evenband.report.suite_tables import BIAS_METRICS, Record, marked
from evenband.results.scores import worst
from evenband.suites.headlines import headlined, title

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Estimate = tuple[str, float, Sequence[float] | None]
"""A row's name, its value and its interval."""

_MARKERS = "osD^vPX<>"


def scores(content: Record) -> Plot:
    results = {(result["model"], result["task"]): result for result in content["results"]}
    names = [place["model"] for place in content["ranking"]]
    palette = dict(zip(content["models"], colours(len(names)), strict=True))

    def draw(axes: "Axes", task: Record) -> None:
        own = [results[name, task["name"]] for name in names]
        rows = [(marked(r), headlined(r)["score"], r["ci"]) for r in own]
        _estimates(axes, rows, [palette[name] for name in names])
        axes.axvline(headlined(task["chance"])["score"], **DASHED)
        axes.set_title(label(task["name"], 22))

    caption = f"{title(content, is_asked=False)}, with its 95% interval. The dashed line is chance."
    return _panels(content["tasks"], draw, caption, 0.75 + 0.27 * len(names), sharey=True)


def differences(content: Record) -> Plot:
    results = content["results"]
    states = {m: worst(r["overlap"] for r in results if r["model"] == m) for m in content["models"]}

    def draw(axes: "Axes", pair: Record) -> None:
        rows = [(task["task"], task["difference"], task["ci"]) for task in pair["tasks"]]
        _signed(axes, rows)
        first, second = (
            label(marked({"model": pair[key], "overlap": states[pair[key]]}), 24)
            for key in ("model", "against")
        )
        axes.set_title(f"{first}\nminus {second}")

    caption = (
        f"Differences in {title(content, is_asked=False, starts=False)}, task by task, with "
        "paired 95% intervals. To the right of the line, the first model is ahead."
    )
    height = 0.95 + 0.27 * len(content["tasks"])
    return _panels(content["comparisons"], draw, caption, height, most_columns=3)


def score_curves(content: Record, sweep: Record) -> Plot:

    def draw(axes: "Axes", task: Record) -> None:
        own = [result for result in sweep["results"] if result["task"] == task["name"]]
        _curves(axes, sweep, own, "score", _palette(content, own))
        axes.axhline(task["chance"]["score"], **DASHED)
        axes.set_title(label(task["name"], 22))

    caption = f"{title(content)} against {sweep['key']}. The dashed line is chance."
    return _panels(content["tasks"], draw, caption + _shading(content), 2.7, legend=True)


def bias_curves(content: Record, sweep: Record, task: str, readout: str) -> Plot:
    rows = [row for row in sweep["bias"] if (row["task"], row["readout"]) == (task, readout)]
    targets = dict.fromkeys(row["target"] for row in rows)

    def draw(axes: "Axes", panel: tuple[str, str]) -> None:
        target, metric = panel
        own = [row for row in rows if row["target"] == target]
        _curves(axes, sweep, own, metric, _palette(content, own))
        axes.set_title(f"{BIAS_METRICS[metric]}, {target}")

    panels = [(target, metric) for target in targets for metric in ("b_low", "recovered_mean")]
    caption = f"{task}, read-out: {readout}. A gap means that there is no verdict."
    return _panels(panels, draw, caption + _shading(content), 2.7, legend=True)


def correlations(found: Sequence[Record]) -> Plot:
    """`found` are those of B_low, over all models."""
    kinds = dict.fromkeys((each["readout"], each["target"]) for each in found)

    def draw(axes: "Axes", kind: tuple[str, str]) -> None:
        alike = [each for each in found if (each["readout"], each["target"]) == kind]
        _signed(axes, [(each["task"], each["r"], each["ci"]) for each in alike])
        axes.set(title=f"B_low by {kind[1]} ({kind[0]})", xlim=(-1.05, 1.05), xlabel="r")

    caption = "To the left of the line, the models that favour low frequencies less score higher."
    height = 0.95 + 0.27 * len({each["task"] for each in found})
    return _panels(list(kinds), draw, caption, height, most_columns=2)


def scatter(content: Record, task: str, readout: str) -> Plot:
    place = (task, readout)
    score = {r["model"]: r["score"] for r in content["results"] if r["task"] == task}
    rows = [
        r for r in content["bias"] if (r["task"], r["readout"]) == place and r["model"] in score
    ]
    palette = _palette(content, rows)

    def draw(axes: "Axes", found: Record) -> None:
        own = [r for r in rows if r["target"] == found["target"] and r["model"] in found["models"]]
        x, y = [row[found["metric"]] for row in own], [score[row["model"]] for row in own]
        for row, point in zip(own, zip(x, y, strict=True), strict=True):
            axes.plot(*point, ls="", ms=6, label=label(marked(row)), **palette[row["model"]])
        if found["r"] is not None:
            ends = [min(x), max(x)]
            axes.plot(ends, np.polynomial.Polynomial.fit(x, y, 1)(np.array(ends)), **DASHED)
            axes.set_title(f"r = {number(found['r'], 2, signed=True)}, n = {found['n']}")
        axes.set_xlabel(f"{BIAS_METRICS[found['metric']]}, {found['target']}")
        axes.locator_params(nbins=4)

    panels = [
        found
        for found in content["correlations"]
        if (found["task"], found["readout"]) == place and not found["without"]
    ]
    caption = f"{title(content)} on {task} against each metric (read-out: {readout})."
    return _panels(panels, draw, caption, 2.1, sharey=True, legend=True)


def _panels(
    items: Sequence[Any],
    draw: Callable[["Axes", Any], None],
    caption: str,
    height: float,
    most_columns: int = 4,
    sharey: bool = False,
    legend: bool = False,
) -> Plot:
    """A panel for each item, in rows of `height` inches."""
    n_rows = -(-len(items) // most_columns)
    n_columns = -(-len(items) // n_rows)

    def draw_all(figure: "Figure") -> None:
        gaps = {"hspace": 0.2 / height, "wspace": 0.05}
        grid = figure.subplots(
            n_rows, n_columns, sharey=sharey, squeeze=False, gridspec_kw=gaps
        ).ravel()
        lines: dict[str, Artist] = {}
        for axes, item in zip(grid, items, strict=False):
            draw(axes, item)
            if not any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
                axes.text(
                    0.5, 0.5, "no verdict", color=MUTED, ha="center", transform=axes.transAxes
                )
                axes.set_axis_off()
            handles, names = axes.get_legend_handles_labels()
            lines |= dict(zip(names, handles, strict=True))
        for axes in grid[len(items) :]:
            axes.remove()
        if legend and lines:
            across = max(1, int(14 * width) // (max(map(len, lines)) + 7))
            figure.legend(list(lines.values()), list(lines), loc="outside upper left", ncols=across)
            figure.set_figheight(figure.get_figheight() + 0.24 * -(-len(lines) // across))

    width = WIDTH if n_columns > 1 else 0.7 * WIDTH
    return plot(draw_all, caption, n_rows * height, width)


def _estimates(axes: "Axes", rows: Sequence[Estimate], palette: Sequence[Any]) -> None:
    for row, ((_, value, interval), colour) in enumerate(zip(rows, palette, strict=True)):
        if interval:
            axes.plot(interval, [row, row], color=colour, lw=5, alpha=0.35, solid_capstyle="butt")
        axes.plot(value, row, "o", color=colour, ms=6.5)
    axes.set_yticks(range(len(rows)), [label(name, 26) for name, _, _ in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.locator_params("x", nbins=4)
    axes.tick_params("y", length=0)
    axes.grid(False, axis="y")
    axes.spines["left"].set_visible(False)


def _signed(axes: "Axes", rows: Sequence[Estimate]) -> None:
    """From the largest down, coloured by sign."""
    rows = sorted(rows, key=lambda row: -row[1])
    _estimates(axes, rows, [COLOURS[value < 0] for _, value, _ in rows])
    axes.axvline(0, color=MUTED, lw=1)


def _palette(content: Record, rows: Sequence[Record]) -> dict[str, dict[str, Any]]:
    """A model keeps its colour and marker from plot to plot."""
    names = dict.fromkeys([*content["models"], *(row["model"] for row in rows)])
    return {
        name: {"color": colour, "marker": _MARKERS[place % len(_MARKERS)]}
        for place, (name, colour) in enumerate(zip(names, colours(len(names)), strict=True))
    }


def _curves(
    axes: "Axes",
    sweep: Record,
    rows: Sequence[Record],
    metric: str,
    palette: Mapping[str, Mapping[str, Any]],
) -> None:
    values, points = sweep["values"], sweep["points"]
    is_numeric = all(type(value) in (int, float) for value in values)
    place = dict(zip(points, values if is_numeric else range(len(points)), strict=True))
    for name in dict.fromkeys(row["model"] for row in rows):
        own = sorted((r for r in rows if r["model"] == name), key=lambda r: place[r["point"]])
        x, y = [place[row["point"]] for row in own], np.array([r[metric] for r in own], float)
        sd = np.array([row["sd"] and row["sd"][metric] for row in own], float)
        shown = marked({"model": name, "overlap": worst(row["overlap"] for row in own)})
        axes.plot(x, y, label=label(shown), **palette[name])
        axes.fill_between(x, y - sd, y + sd, color=palette[name]["color"], alpha=0.14, lw=0)
    if is_numeric and 0 < 8 * min(values) <= max(values):
        log_axis(axes, "x")
    if not is_numeric or len(points) <= 6:
        crowded = sum(map(len, points)) > 20
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        names = [label(point, 20) for point in points]
        axes.set_xticks(list(place.values()), names, **(slant if crowded else {}))
    axes.set_xlabel(label(sweep["key"], 26))


def _shading(content: Record) -> str:
    return " Shading is ± one standard deviation over seeds." * (len(content["seeds"]) > 1)
