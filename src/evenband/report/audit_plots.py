"""The plots of the frequency audit."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evenband.bias.settings import BANDS, TARGETS
from evenband.recordings.recording import SFREQ
from evenband.report.page import COLOURS, INK, Block, Subsection, colours, label, plot
from evenband.report.pretraining import example_group as predicted_against_true
from evenband.report.verdict import mark
from evenband.results.audit import Entry, LossCurves, PretrainingSummary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_CENTRES = [band.centre for band in BANDS]
_MOST_COLUMNS = 4
_MOST_WITH_INTERVALS = 6


class Audited(NamedTuple):
    """One model's entries, one for each seed."""

    runs: Sequence[Entry]

    @property
    def title(self) -> str:
        name = self.runs[0].name
        untrained = " (untrained)" * (self.is_twin and not name.startswith("random:"))
        return name + untrained + mark(self.runs[0].overlap)

    @property
    def is_twin(self) -> bool:
        return self.runs[0].role == "twin"

    def values(self, *path: str) -> np.ndarray:
        """`(n_seeds, ...)`, NaN where there is none."""
        return np.array([reduce(getattr, path, run) for run in self.runs], float)


def by_name(entries: Sequence[Entry]) -> list[Audited]:
    names = dict.fromkeys(entry.name for entry in entries)
    return [Audited([entry for entry in entries if entry.name == name]) for name in names]


def recovered(alike: Sequence[Audited]) -> Block:
    def draw(figure: "Figure") -> None:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, target in zip(panels, TARGETS, strict=True):
            _curves(axes, alike, (target, "recovered"), (target, "ci", "recovered"), 100)
            axes.set(title=target.capitalize(), ylim=(-3, 103))
        panels[0].set_ylabel("Variance recovered (%)")
        _legend(panels[-1])

    caption = "What can be decoded in each band. A level line is even; a falling one loses the "
    return plot(
        draw, f"{caption}faster activity. {_shading(alike)}", _height(alike), name="audit-recovered"
    )


def distances(everyone: Sequence[Audited]) -> list[Block]:
    shown = [each for each in everyone if np.isfinite(each.values("wasserstein_relative")).any()]

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        _curves(axes, shown, ["wasserstein_relative"], ["wasserstein_relative_ci"])
        axes.set(ylabel="Distance over its mean")
        _legend(axes)

    caption = (
        "The model was shown each band alone. This is the Wasserstein distance from those "
        "embeddings to the ones of the whole signal: the smaller it is, the more that band shapes "
        "them. Each curve is divided by its mean, as models differ in scale. Slow bands hold most "
        "of the power, so the curve rises even for a model that keeps everything: compare it with "
        f"the twin's. {_shading(shown)}"
    )
    title = "Which bands shape the embedding"
    return (
        [Subsection(title, [plot(draw, caption, _height(shown), name="audit-distances")])]
        if shown
        else []
    )


def sweeps(alike: Sequence[Audited]) -> list[Block]:
    """Bias and recovery against the layer, and against the step of training."""
    blocks: list[Block] = []
    for key in ("layer", "step"):
        lines: dict[str, dict[int, Audited]] = {}
        for audited in alike:
            run = audited.runs[0]
            if key in run.swept:
                lines.setdefault(run.name_without(key), {})[getattr(run, key)] = audited
        if swept := {name: points for name, points in lines.items() if len(points) > 1}:
            blocks.append(
                plot(
                    _sweep(swept, key),
                    f"The same figures, {key} by {key}.",
                    4.2,
                    name=f"audit-by-{key}",
                )
            )
    return blocks


def reconstructions(everyone: Sequence[Audited]) -> list[Block]:
    """For each model whose waveform can be decoded; of a sweep, for its last point."""
    decodable = [each for each in everyone if each.runs[0].waveform.i_freq is not None]
    last = {each.runs[0].model: each for each in decodable}
    shown = sorted(last.values(), key=lambda audited: audited.is_twin)[:_MOST_COLUMNS]

    def draw(figure: "Figure") -> None:
        grid = figure.subplots(len(BANDS), len(shown), sharex="col", squeeze=False)[::-1]
        for column, audited in zip(grid.T, shown, strict=True):
            example = audited.runs[0].example
            for axes, true, decoded in zip(column, example.true, example.decoded, strict=True):
                if true is None:
                    axes.text(0.5, 0.4, "out of band", ha="center", transform=axes.transAxes)
                else:
                    times = np.arange(len(true)) / SFREQ
                    axes.plot(times, true, color=INK, lw=0.8, label="true")
                    axes.plot(times, decoded, color=COLOURS[1], lw=1.1, label="decoded")
                axes.set_yticks([])
                axes.margins(x=0)
                axes.grid(False)
                axes.spines[["left", "bottom"]].set_visible(False)
                axes.tick_params(bottom=axes is column[0])
            column[-1].set_title(f"{label(audited.title, 26)}, {label(example.channel, 8)}")
            column[0].set_xlabel("Time (s)")
        for axes, band in zip(grid[:, 0], BANDS, strict=True):
            axes.set_ylabel(f"{band.name} Hz", rotation=0, ha="right", va="center", color=INK)

    caption = (
        "One held-out example of median size: the true band in black, and in orange what was "
        "decoded from the model's features. Each row has its own scale. A flat orange line means "
        "that the band is lost."
    )
    return (
        [Subsection("What is decoded", [plot(draw, caption, 4.6, name="audit-decoded")])]
        if shown
        else []
    )


def pretraining(everyone: Sequence[Audited]) -> list[Block]:
    """Figures 4B and 4C of the paper, where several pretrained models can be compared."""
    trained: list[tuple[str, list[PretrainingSummary]]] = []
    for audited in everyone:
        runs = [
            run.pretraining for run in audited.runs if run.pretraining and run.pretraining.curves
        ]
        if runs and all(runs != seen for _, seen in trained):
            trained.append((audited.runs[0].name_without("layer"), runs))
    if len(trained) < 2:
        return []
    n_columns = min(len(trained), _MOST_COLUMNS)
    n_rows = -(-len(trained) // n_columns)

    def draw(figure: "Figure") -> None:
        panels = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
        for axes, (name, runs) in zip(panels, trained, strict=False):
            _loss_curves(axes, [run.curves for run in runs if run.curves])
            axes.set(title=label(name), xlabel="Step")
        for axes in panels[len(trained) :]:
            axes.remove()
        panels[0].set_ylabel("Loss over its first value")

    caption = (
        "Each band's pretraining loss on held-out windows. Bands that fall together are learned "
        "evenly; one that stays near 1 is not being learned."
    )
    examples = [
        Subsection(name, predicted_against_true(example).blocks)
        for name, runs in trained[:_MOST_COLUMNS]
        if (example := runs[0].example)
    ]
    own = Subsection("What each model's own head reconstructs", examples, folded=len(trained) > 2)
    return [
        Subsection(
            "What pretraining learned", [plot(draw, caption, 3 * n_rows, name="audit-losses")]
        ),
        own,
    ]


def _loss_curves(axes: "Axes", curves: Sequence[LossCurves]) -> None:
    steps, names = curves[0].steps, list(curves[0].relative_loss)
    every = -(-len(names) // len(BANDS))
    for place, (name, colour) in enumerate(zip(names, colours(len(names), True), strict=True)):
        alike = [each.relative_loss[name] for each in curves if each.steps == steps]
        shown = None if place % every else f"{name} Hz"
        axes.plot(steps, np.array(alike, float).mean(0), color=colour, lw=1.2, label=shown)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1, fontsize=7.5)


def _sweep(lines: Mapping[str, Mapping[int, Audited]], key: str) -> Callable[["Figure"], None]:
    def draw(figure: "Figure") -> None:
        grid = figure.subplots(2, 2, sharex=True, sharey="row")
        for column, target in zip(grid.T, TARGETS, strict=True):
            for (name, points), colour in zip(lines.items(), colours(len(lines)), strict=True):
                for axes, metric, factor in zip(
                    column, ("recovered_mean", "b_low"), (100, 1), strict=True
                ):
                    values = [
                        factor * each.values(target, metric).mean() for each in points.values()
                    ]
                    axes.plot(list(points), values, "o-", color=colour, label=label(name))
            column[0].set_title(target.capitalize())
            column[1].set_xlabel(key.capitalize())
            column[1].locator_params("x", integer=True)
        grid[0, 0].set_ylabel("Recovered (%)")
        grid[1, 0].set_ylabel("B_low")
        _legend(grid[0, 1])

    return draw


def _curves(
    axes: "Axes",
    shown: Sequence[Audited],
    path: Sequence[str],
    ci_path: Sequence[str],
    factor: float = 1,
) -> None:
    for audited, colour in zip(shown, colours(len(shown)), strict=True):
        values = factor * audited.values(*path)
        style = "o--" if audited.is_twin else "o-"
        axes.plot(_CENTRES, values.mean(0), style, color=colour, label=label(audited.title))
        limits = np.array([values.min(0), values.max(0)])
        if len(values) == 1:
            pairs: Any = reduce(getattr, ci_path, audited.runs[0])
            limits = factor * np.array([pair or [np.nan] * 2 for pair in pairs]).T
        if len(shown) <= _MOST_WITH_INTERVALS:
            axes.fill_between(_CENTRES, *limits, color=colour, alpha=0.13, lw=0)
    axes.set(xlabel="Frequency (Hz)", xlim=(0, BANDS[-1].high), xticks=range(0, 46, 5))


def _shading(shown: Sequence[Audited]) -> str:
    if len(shown) > _MOST_WITH_INTERVALS:
        return ""
    has_seeds = any(len(audited.runs) > 1 for audited in shown)
    return "Shading spans the seeds." if has_seeds else "Shading is the 95% interval."


def _legend(axes: "Axes") -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _height(shown: Sequence[Audited]) -> float:
    """Inches, with room for the legend."""
    return max(3.0, 0.8 + 0.2 * len(shown))
