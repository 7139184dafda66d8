"""How pretraining went: the losses, and what the model predicts for one window."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from evenband.report.data import duration
from evenband.report.page import (
    COLOURS,
    FAINT,
    INK,
    Block,
    Paragraph,
    Section,
    Subsection,
    Table,
    colours,
    label,
    log_axis,
    number,
    plot,
)
from evenband.results.audit import PretrainingExample
from evenband.settings import KeyValues
from evenband.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BAND, _HELD_OUT = "band/", "held_out/"
_NOT_LOSSES = {"step", "loss", "learning_rate", "gradient_norm", "seconds", "waited"}
_MOST_STEPS_READ = 5000
_MOST_POINTS = 200
_MOST_IN_LEGEND = 12
_MOST_TRACES = 6


class Curves(NamedTuple):
    """Losses, indexed by step."""

    training: pd.DataFrame
    held_out: pd.DataFrame
    seconds_per_step: float


def read_curves(path: Path, n_steps: int) -> Curves | None:
    """A long log is sampled evenly, and neighbouring steps are averaged."""
    stride = max(1, n_steps // _MOST_STEPS_READ)
    marker = _HELD_OUT.encode()
    with path.open("rb") as lines:
        kept = [json.loads(x) for n, x in enumerate(lines) if n % stride == 0 or marker in x]
    if not kept:
        return None
    log = pd.DataFrame(kept).astype(float).dropna(axis=1, how="all")
    is_held_out = log.columns.str.startswith(_HELD_OUT)
    held_out = log.loc[:, is_held_out].set_axis(log["step"]).dropna(how="all")
    bins = np.arange(len(log)) * min(_MOST_POINTS, len(log)) // len(log)
    return Curves(
        log.loc[:, ~is_held_out].groupby(bins).mean().set_index("step"),
        held_out.rename(columns=lambda name: name.removeprefix(_HELD_OUT)),
        log["seconds"].mean(),
    )


def section(
    checkpoint: KeyValues, curves: Curves | None, example: PretrainingExample | None
) -> Section:
    recipe, data, steps = checkpoint["recipe"], checkpoint["data"], checkpoint["steps"]
    took = f", in about {duration(curves.seconds_per_step * steps)}" if curves else ""
    blocks: list[Block] = [
        Paragraph(
            f"The checkpoint in this folder has {checkpoint['parameters']:,} parameters. It took "
            f"{counted(steps, 'step')} of {counted(data['batch_size'], 'window')}{took}. The "
            f"windows, of {recipe['window']:g} s, were drawn from {duration(3600 * data['hours'])} "
            f"of signal. Another {data['n_held_out_windows']:,} from the same recordings were held "
            "out."
        )
    ]
    summary = f"Pretrained {recipe['name']} for {counted(steps, 'step')}"
    if curves:
        blocks += _losses(curves)
        held_out = curves.held_out.get("loss", pd.Series()).dropna()
        if len(held_out) > 1:
            first, last = held_out.iloc[0], held_out.iloc[-1]
            change = "fell" if last < 0.99 * first else "went"
            summary += f"; the held-out loss {change} from {first:.3g} to {last:.3g}"
    if example and example.bands:
        blocks.append(example_group(example))
    return Section("Pretraining", blocks, [f"{summary}."])


def _losses(curves: Curves) -> list[Block]:
    training, held_out = curves.training, curves.held_out
    parts = [name for name in training if name not in _NOT_LOSSES]
    bands = [name for name in parts if name.startswith(_BAND)]
    panels = {
        "By band, over its first value": bands,
        "Parts of the loss": [name for name in parts if name not in bands],
    }
    panels = {title: names for title, names in panels.items() if names}

    def draw(figure: "Figure") -> None:
        total, *others = figure.subplots(1, 1 + len(panels), squeeze=False)[0]
        marker = "o" if len(training) == 1 else None
        total.plot(training["loss"], color=COLOURS[0], lw=1.1, marker=marker, label="training")
        if "loss" in held_out:
            total.plot(held_out["loss"], "o-", color=COLOURS[1], ms=3, lw=1.1, label="held out")
        total.set(title="Loss", xlabel="Step")
        if training["loss"].max() > 20 * training["loss"].min() > 0:
            log_axis(total, "y")
        total.legend()
        for axes, (title, names) in zip(others, panels.items(), strict=True):
            _draw_parts(axes, curves, names)
            axes.set(title=title, xlabel="Step")
        for axes in (total, *others):
            axes.locator_params("x", nbins=4, integer=True)
            axes.xaxis.set_major_formatter("{x:,.0f}")

    caption = "The training loss is averaged over neighbouring steps."
    if parts and len(held_out):
        caption += " For its parts, strong lines are held-out windows and faint ones training."
    if bands:
        caption += " Bands that fall together are being learned evenly."
    blocks: list[Block] = [plot(draw, caption, 3.1, name="losses")]
    rows = [
        [
            _title(name),
            *(number(value) for frame in (training, held_out) for value in _ends(frame, name)),
        ]
        for name in ["loss", *parts]
    ]
    header = ["", "Training, first", "Training, last", "Held out, first", "Held out, last"]
    return [*blocks, Subsection("The losses as figures", [Table(header, rows)], folded=True)]


def _draw_parts(axes: "Axes", curves: Curves, names: list[str]) -> None:
    are_bands = names[0].startswith(_BAND)
    every = -(-len(names) // _MOST_IN_LEGEND)
    smooth = curves.training[names].rolling(1 + len(curves.training) // 40, 1, center=True).mean()
    for place, (name, colour) in enumerate(zip(names, colours(len(names), are_bands), strict=True)):
        # The first held-out value is of step 1 alone, where a smoothed one has already fallen.
        first = _ends(curves.held_out, name)[0] or _ends(curves.training, name)[0]
        scale = first if are_bands and first else 1.0
        shown = label(_title(name), 22) if place % every == 0 else None
        line = smooth[name]
        if name in curves.held_out:
            axes.plot(line / scale, color=colour, lw=0.7, alpha=0.3)
            line = curves.held_out[name]
        axes.plot(line / scale, color=colour, marker="o" * (len(line) == 1), label=shown, zorder=3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)


def _ends(frame: pd.DataFrame, name: str) -> list[float | None]:
    known = frame.get(name, pd.Series()).dropna()
    return [known.iloc[0], known.iloc[-1]] if len(known) else [None, None]


def _title(name: str) -> str:
    return f"{name.removeprefix(_BAND)} Hz" if name.startswith(_BAND) else name.replace("_", " ")


def example_group(example: PretrainingExample) -> Subsection:
    bands, masked, seconds = example.bands, example.masked, example.seconds
    shown = np.unique(np.linspace(0, len(bands) - 1, _MOST_TRACES).round().astype(int))
    n_frames = len(example.true[0])
    times, patch = (np.arange(n_frames) + 0.5) * seconds / n_frames, seconds / len(masked)

    def draw(figure: "Figure") -> None:
        panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, band in zip(panels, shown[::-1], strict=True):
            for place in np.flatnonzero(masked):
                axes.axvspan(place * patch, (place + 1) * patch, color=FAINT, alpha=0.7, lw=0)
            axes.plot(times, example.true[band], color=INK, lw=1, label="true")
            axes.plot(times, example.predicted[band], color=COLOURS[1], label="predicted")
            name = bands[band] + " Hz" * bands[band][:1].isdigit()
            axes.set_ylabel(label(name, 16), rotation=0, ha="right", va="center", color=INK)
            axes.locator_params("y", nbins=2)
            axes.tick_params(labelsize=8)
            axes.grid(False)
        figure.align_ylabels()
        panels[-1].set(xlabel="Time (s)", xlim=(0, seconds))
        panels[0].legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)

    some = f" {len(shown)} of the {len(bands)} bands are shown." if len(shown) < len(bands) else ""
    caption = (
        f"Channel {example.channel} of one window, in {example.unit}. Shaded stretches were "
        f"hidden from the model, which had to infer them from the rest.{some}"
    )
    return Subsection(
        "Predicted against true activity",
        [plot(draw, caption, 0.9 + 0.55 * len(shown), name="predicted-activity")],
    )
