"""The curve of trials needed."""

from typing import TYPE_CHECKING

import pandas as pd

from evenband.report.page import (
    COLOURS,
    DASHED,
    Block,
    Paragraph,
    Section,
    Table,
    number,
    plot,
    span,
)
from evenband.report.scores import mean_and_sd
from evenband.results.curve import LearningCurve
from evenband.results.scores import Results
from evenband.text import counted, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METHODS = {"adapted": "adapted to the person", "alone": "trained on the person alone"}


def sections(content: Results) -> list[Section]:
    if not content.curves:
        return []
    first, last = content.curves[0], content.curves[0].points[-1]
    method = (
        "Each test person's decoder was fitted on other people, and then adapted to that person's "
        f"first trials. Every point is scored on the trials after the first {last.trials:,}, in "
        f"{counted(last.n_people, 'subject')}. {first.note}"
    )
    if first.left_out:
        method += f" Left out, with too few trials: {listed(first.left_out)}."
    blocks = [block for curve in content.curves for block in _blocks(curve, content.level)]
    summary = [_sentence(curve) for curve in content.curves]
    return [Section("How many trials are needed", [Paragraph(method), *blocks], summary)]


def _sentence(curve: LearningCurve) -> str:
    last = {point.method: point for point in curve.points}
    return (
        f"After adapting to {counted(last['adapted'].trials, 'trial')} of a person, {curve.model} "
        f"scores {number(last['adapted'].mean)} on their later trials, against "
        f"{number(curve.points[0].mean)} before and {number(last['alone'].mean)} from those trials "
        f"alone. {curve.note}"
    )


def _blocks(curve: LearningCurve, chance: float) -> list[Block]:
    numbers = pd.DataFrame(
        [(p.method, p.trials, p.mean, p.sd, *(p.ci or (p.mean,) * 2)) for p in curve.points],
        columns=["method", "trials", "mean", "sd", "low", "high"],
    )

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for colour, (method, own) in zip(COLOURS, numbers.groupby("method"), strict=False):
            axes.plot(own["trials"], own["mean"], "o-", color=colour, label=_METHODS[str(method)])
            ends = own["low"].clip(0), own["high"].clip(upper=1)
            axes.fill_between(own["trials"], *ends, color=colour, alpha=0.12, lw=0)
        axes.axhline(curve.points[0].mean, color=COLOURS[0], lw=1, ls=":", label="not adapted")
        axes.axhline(chance, label="chance", **DASHED)
        axes.set(xlabel="Trials of the person", ylabel="Balanced accuracy on later trials")
        axes.set_xticks(numbers["trials"].unique())
        figure.legend(loc="outside right center")

    rows = [
        [
            f"{point.trials:,}",
            mean_and_sd(point.mean, point.sd),
            number(point.gain.mean if point.gain else None, signed=True),
            span(point.gain.ci if point.gain else None, signed=True),
            mean_and_sd(alone.mean, alone.sd) if alone else "–",
        ]
        for point, alone in curve.pairs()
    ]
    caption = f"{curve.model}: the mean over people, and its 95% interval."
    header = ["Trials", "Adapted", "Gain", "95% interval of the gain", "The person alone"]
    return [
        plot(draw, caption, 3.2, name=f"trials-needed-{curve.model}", numbers=numbers),
        Table(header, rows, "The mean over people, ± their standard deviation."),
    ]
