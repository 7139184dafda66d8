"""The evoked responses: averages, difference waves, scalp maps and decoding over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evenband.report.explanation import draw_curve
from evenband.report.page import (
    COLOURS,
    DASHED,
    INK,
    MUTED,
    Block,
    Paragraph,
    Plot,
    Section,
    Subsection,
    Table,
    colours,
    label,
    number,
    plot,
    span,
)
from evenband.report.scalp import Sites, scalp_maps
from evenband.results.explanation import Erp, Evoked, OverTime
from evenband.results.scores import Results
from evenband.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_WAVES, _MOST_MAPS, _MOST_COLUMNS = 10, 4, 2
_TIME = "Time from the event (s)"
_EARLIEST_RESPONSE = 0.02  # seconds
_TOO_EARLY = (
    " That begins before the cortex could respond. The high-pass filter spreads a slow response "
    "backwards in time, and the classes may also differ in what came before them."
)


def section(content: Results) -> Section:
    if (erp := content.erp) is None:
        return Section("", [])
    corrected = (
        "Each window has lost its mean over the baseline."
        if content.task.get("baseline")
        else "No baseline was subtracted; the task key “baseline” does that."
    )
    spread = f"Shading is ± one standard error over {erp.over}s."
    chosen = " Channels that were chosen for a large difference flatter it, so this is no test."
    peaks = [
        [each.name, each.peak.channel, *map(number, (each.peak.time, each.peak.microvolts))]
        for each in erp.differences
    ]
    blocks: list[Block] = [
        Paragraph(
            f"Windows are averaged within each {erp.over}, and then over them. {corrected} "
            "erp.csv holds every channel."
        ),
        _waves(erp, erp.averages, "erp-averages", f"Each class's average. {spread}"),
        _waves(erp, erp.differences, "erp-differences", f"Difference waves. {spread}{chosen}"),
        Table(["Difference", "Clearest at", "Time (s)", "µV"], peaks),
    ]
    if content.sites:
        blocks += [
            _maps(erp, erp.averages, content.sites, "erp-maps", "Each class's average"),
            _maps(erp, erp.differences, content.sites, "erp-difference-maps", "The differences"),
        ]
    if erp.decoding is None:
        return Section("Evoked responses", blocks)
    blocks.append(Subsection("Decoding over time", _decoding(erp.decoding, content, erp.over)))
    return Section("Evoked responses", blocks, [when_decodable(erp.decoding)])


def when_decodable(decoding: OverTime) -> str:
    if not decoding.clusters:
        return "At no single time do the voltages clearly tell the classes apart."
    runs = ", and from ".join(
        f"{span(each.span, 2)} s (p = {number(each.p_value)})" for each in decoding.clusters
    )
    return f"Time by time, the voltages tell the classes apart from {runs}."


def _waves(erp: Erp, evoked: Sequence[Evoked], name: str, caption: str) -> Plot:
    evoked = evoked[:_MOST_WAVES]
    channels = list(dict.fromkeys(channel for each in evoked for channel in each.waves))
    n_rows = -(-len(channels) // _MOST_COLUMNS)

    def draw(figure: "Figure") -> None:
        n_columns = min(len(channels), _MOST_COLUMNS)
        grid = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False)
        for axes, channel in zip(grid.flat, channels, strict=False):
            for each, colour in zip(evoked, colours(len(evoked)), strict=True):
                if channel in each.waves:
                    draw_curve(axes, erp.times, each.waves[channel], colour, each.name)
            axes.axhline(0, color=MUTED, lw=0.8)
            axes.axvline(0, color=MUTED, lw=0.8)
            axes.set(title=label(channel), xlim=(erp.times[0], erp.times[-1]))
        for axes in grid.flat[len(channels) :]:
            axes.remove()
        figure.supxlabel(_TIME, color=MUTED, fontsize=9)
        figure.supylabel("µV", color=MUTED, fontsize=9)
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=4)

    numbers = pd.concat(
        pd.DataFrame(
            {"average": each.name, "channel": channel, "time": erp.times}
            | {"microvolts": curve.mean, "standard error": curve.error}
        )
        for each in evoked
        for channel, curve in each.waves.items()
    )
    return plot(draw, caption, 0.8 + 1.55 * n_rows, name=name, numbers=numbers)


def _maps(erp: Erp, evoked: Sequence[Evoked], sites: Sites, name: str, what: str) -> Plot:
    rows = {each.name: each.maps for each in evoked[:_MOST_MAPS]}
    titles = [f"{span(seconds, 2)} s" for seconds in erp.spans]
    return scalp_maps(rows, titles, sites, "µV", f"{what}, as the mean over each span.", name)


def _decoding(decoding: OverTime, content: Results, unit: str) -> list[Block]:
    times, curve = np.array(decoding.times), decoding.balanced_accuracy
    numbers = pd.DataFrame(
        {"time": times, "balanced accuracy": curve.mean, "standard error": curve.error}
    ).assign(cluster_p=np.nan)

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        draw_curve(axes, decoding.times, curve, COLOURS[0], "")
        axes.axhline(content.level, **DASHED)
        axes.axvline(0, color=MUTED, lw=0.8)
        for each in decoding.clusters:
            axes.axvspan(*each.span, 0, 0.035, color=INK, lw=0)
        axes.margins(x=0, y=0.12)
        axes.set(xlabel=_TIME, ylabel="Balanced accuracy")

    for each in decoding.clusters:
        numbers.loc[(each.span[0] <= times) & (times < each.span[1]), "cluster_p"] = each.p_value
    caption = (
        f"A linear discriminant on all channels at each time, scored on held-out {content.unit}s, "
        f"± one standard error over {unit}s. The dashed line is chance. Black bars are clusters "
        f"with p ≤ 0.05 in {counted(decoding.n_permutations, 'permutation')}, with "
        f"{decoding.permuted}. A cluster shows that there is an effect, not exactly when it starts."
    )
    drawn = plot(draw, caption, 2.6, name="decoding-over-time", numbers=numbers)
    is_early = any(each.span[0] < _EARLIEST_RESPONSE for each in decoding.clusters)
    return [Paragraph(when_decodable(decoding) + _TOO_EARLY * is_early), drawn]
