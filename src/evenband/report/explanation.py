"""What drives the best model: its channels, bands and times, beside the classes' spectra."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evenband.report.page import (
    COLOURS,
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
)
from evenband.report.scalp import Sites, scalp_maps
from evenband.report.verdict import marked
from evenband.results.explanation import Explanation, MeanAndError
from evenband.results.scores import Results, Row
from evenband.text import counted, joined

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_BARS, _MOST_SPECTRA = 16, 10
_CLOSE = 0.6  # of the largest importance
_METHOD = (
    "Simple measures of each channel were taken from the test windows: power by frequency and, at "
    "events, the waveform and power over time. A measure is important if it goes with the truth, "
    "and also with the model's output among windows that share a truth. Its importance is the "
    "product of those two correlations, from 0 to 1. A channel, band or time has that of its best "
    "measure. Channels that record one source share the credit, so read regions, not single sites."
)


def section(content: Results, model: Row, is_above_chance: bool) -> Section:
    if (found := model.explanation) is None:
        return Section("", [])
    doubt = " It is not clearly above chance, so these pictures may show only noise."
    blocks: list[Block] = [
        Paragraph(f"This explains {marked(model)}.{doubt * (not is_above_chance)} {_METHOD}"),
        *([_maps(found, content.sites)] if content.sites.keys() & found.channels else []),
        _ranks(found),
        _spectra(found, model.ci_over),
        *([_time(found.time)] if found.time else []),
        Subsection("What drives each model", [_every_model(content.results)], folded=True),
    ]
    return Section("What drives it", blocks)


def in_words(found: Explanation) -> str:
    """As in `C3 and C4, at 8-13 Hz, around 0.3 s`."""
    channels, bands = _leading(found.channels), _leading(found.bands)[:2]
    where = joined(
        channels[:3] + [counted(len(channels) - 3, "other channel")] * (len(channels) > 3)
    )
    times = _leading(found.time or {})
    is_brief = 0 < len(times) < len(found.time or ()) / 2
    when = f", around {number(float(times[0]), 2)} s" if is_brief else ""
    return f"{where}, at {joined(bands)} Hz{when}"


def draw_curve(
    axes: "Axes", x: Sequence[float], curve: MeanAndError, colour: object, name: str
) -> None:
    """With a standard error on either side."""
    mean, error = np.array(curve.mean), np.array(curve.error)
    axes.plot(x, mean, color=colour, lw=1.3, label=label(name, 28))
    axes.fill_between(x, mean - error, mean + error, color=colour, alpha=0.18, lw=0)


def _leading(importances: Mapping[str, float]) -> list[str]:
    ordered = sorted(importances, key=lambda name: -importances[name])
    return [name for name in ordered if importances[name] >= _CLOSE * importances[ordered[0]]]


def _maps(found: Explanation, sites: Sites) -> Plot:
    maps = {"All": found.channels} | {f"{band} Hz": own for band, own in found.maps.items()}
    row = {channel: [own[channel] for own in maps.values()] for channel in found.channels}
    caption = "Each channel's importance, overall and within each band."
    return scalp_maps({"": row}, list(maps), sites, "Importance", caption, "importance-maps")


def _ranks(found: Explanation) -> Plot:
    channels = dict(sorted(found.channels.items(), key=lambda pair: -pair[1])[:_MOST_BARS])
    kinds = {"Channel": channels, "Band (Hz)": found.bands}

    def draw(figure: "Figure") -> None:
        panels = figure.subplots(1, 2, sharey=True, width_ratios=[2.4, 1])
        for axes, (kind, values) in zip(panels, kinds.items(), strict=True):
            axes.bar(range(len(values)), list(values.values()), 0.7, color=COLOURS[1])
            axes.set_xticks(range(len(values)), [label(name, 8) for name in values], fontsize=8)
            axes.set_xlabel(kind)
            axes.grid(False, axis="x")
        panels[0].set_ylabel("Importance")

    rows = [(kind, *pair) for kind, values in kinds.items() for pair in values.items()]
    numbers = pd.DataFrame(rows, columns=["kind", "name", "importance"])
    caption = "The most important channels, and the five bands."
    return plot(draw, caption, 2.2, name="importance", numbers=numbers)


def _spectra(found: Explanation, unit: str | None) -> Plot:
    hertz, channel = list(map(float, found.frequencies)), found.top_channel
    spectra = dict(list(found.spectra.items())[:_MOST_SPECTRA])

    def draw(figure: "Figure") -> None:
        left, right = figure.subplots(1, 2, sharex=True)
        left.plot(hertz, list(found.frequencies.values()), color=COLOURS[1])
        left.set(title="Importance of power", xlabel="Frequency (Hz)")
        left.set_ylim(0, 1.05 * max(0.01, *found.channels.values()))
        for (name, curve), colour in zip(spectra.items(), colours(len(spectra)), strict=True):
            draw_curve(right, hertz, curve, colour, name)
        right.set(title=f"Spectra at {label(channel)}", xlabel="Frequency (Hz)")
        right.set_ylabel("dB re 1 µV²/Hz")
        right.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)

    numbers = {"hertz": hertz, "importance": list(found.frequencies.values())}
    for name, curve in spectra.items():
        numbers |= {f"dB of {name}": curve.mean, f"standard error of {name}": curve.error}
    caption = (
        "Left: the importance of power at each frequency, on its best channel. Right: the spectra "
        f"at the most important channel, ± one standard error over {unit}s."
    )
    return plot(draw, caption, 2.6, name="importance-by-frequency", numbers=pd.DataFrame(numbers))


def _time(importances: Mapping[str, float]) -> Plot:
    numbers = pd.DataFrame({"time": map(float, importances), "importance": importances.values()})

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        axes.plot(numbers["time"], numbers["importance"], color=COLOURS[1])
        axes.axvline(0, color=MUTED, lw=0.8)
        axes.set(xlabel="Time from the event (s)", ylabel="Importance", ylim=(0, None))

    caption = "The importance of each time, on its best channel."
    return plot(draw, caption, 2.0, name="importance-by-time", numbers=numbers)


def _every_model(rows: Sequence[Row]) -> Table:
    body = [
        [marked(row), in_words(found), number(max(found.channels.values()), 2)]
        for row in rows
        if (found := row.explanation) and row.role != "artefact"
    ]
    return Table(["Model", "Most important", "Largest importance"], body)
