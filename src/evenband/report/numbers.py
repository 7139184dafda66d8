"""Where the label is a number: its metrics, and predicted against true."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from evenband.evaluation.metrics import NUMBER_METRICS
from evenband.report.page import COLOURS, DASHED, WIDTH, Block, Table, label, number, plot
from evenband.report.verdict import contenders, marked, with_interval
from evenband.results.scores import Results, Row
from evenband.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS = 3


def table(content: Results, models: Sequence[Row], by_person: bool) -> Table:
    guesses = [result for result in content.results if result.role == "chance"]
    rows = []
    for result in (*models, *guesses):
        scores = result.headline if by_person else result
        name = "the training mean" if result in guesses else marked(result)
        figures = (with_interval(scores, metric) for metric in NUMBER_METRICS)
        rows.append([name, *figures, number(scores.p_value, 4)])
    over = (
        f"{scores.n_windows:,} people, each with the mean of their windows' predictions"
        if by_person
        else counted(scores.n_windows, "test window")
    )
    caption = (
        f"Over {over}, with 95% intervals. The error is in the label's own unit. p is how often "
        "predictions follow the true numbers as closely by luck, by permutation."
    )
    return Table(["Model", *(each.title for each in NUMBER_METRICS.values()), "p"], rows, caption)


def predicted_against_true(content: Results, models: Sequence[Row]) -> Block:
    pairs = [(result, points) for result in models if (points := result.headline.points)]
    # The model that was asked for is drawn even if it is not among the best.
    first, *others = contenders(content)
    asked = [row.model for row in (first, content.results[0], *others)]
    names = list(dict.fromkeys(asked))[:_MOST_PANELS]
    shown = [pair for pair in pairs if pair[0].model in names]

    def draw(figure: "Figure") -> None:
        panels = figure.subplots(1, len(shown), sharex=True, sharey=True, squeeze=False)[0]
        values = [x for _, points in shown for x in (*points.true, *points.predicted)]
        margin = 0.05 * (max(values) - min(values))
        ends = min(values) - margin, max(values) + margin
        for axes, (result, points) in zip(panels, shown, strict=True):
            size, alpha = (5, 0.75) if len(points.true) < 200 else (2.5, 0.35)
            axes.plot(ends, ends, **DASHED)
            axes.plot(
                points.true, points.predicted, "o", color=COLOURS[0], ms=size, alpha=alpha, mew=0
            )
            axes.set(xlabel=f"True {label(content.label)}", xlim=ends, ylim=ends)
            axes.set_title(f"{label(marked(result), 24)}: R² {number(result.headline.score, 2)}")
        panels[0].set_ylabel("Predicted")

    is_all = len(shown[0][1].true) == shown[0][0].headline.n_windows
    each = "person" if content.is_by_person else "test window" + ", of a sample" * (not is_all)
    caption = (
        f"Predicted against true. A dot is one {each}, and the dashed line is a perfect "
        "prediction. A level cloud means that the model stays near the training mean, as it does "
        "when it finds little."
    )
    numbers = pd.concat(pd.DataFrame({"model": r.model, **points.content()}) for r, points in pairs)
    width = WIDTH * max(len(shown), 1.3) / _MOST_PANELS
    return plot(draw, caption, 3.3, width, name="predicted-against-true", numbers=numbers)
