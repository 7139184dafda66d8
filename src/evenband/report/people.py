"""Where the class is the person's: how many people were right, the ROC curve, and the errors."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evenband.report.page import (
    COLOURS,
    DASHED,
    Block,
    Table,
    label,
    number,
    plot,
)
from evenband.report.verdict import contenders, counts_of, marked, with_interval
from evenband.results.scores import Results, Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = {
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auroc": "AUROC",
}


def blocks(content: Results, models: Sequence[Row]) -> list[Block]:
    return [_table(content, models), *([_roc(content, models)] if content.positive else [])]


def _table(content: Results, models: Sequence[Row]) -> Table:
    shown = [name for name in _TITLES if name in (models[0].headline.intervals or ())]
    rows = [
        [
            marked(result),
            f"{np.trace(counts_of(result.headline)).round(1):g} / {result.headline.n_windows}",
            *(with_interval(result.headline, name, 2, "\n") for name in shown),
            number(result.headline.p_value, 4),
        ]
        for result in models
    ]
    caption = (
        "One prediction a person, from the mean of their windows' probabilities, with 95% "
        "intervals. A person gets the likeliest class; no threshold was tuned."
    )
    if content.positive:
        caption += (
            f" The positive class is “{content.positive}”: sensitivity is the share of those "
            "people who were found, and specificity the share of the others who were not called so."
        )
    return Table(["Model", "People right", *map(_TITLES.__getitem__, shown), "p"], rows, caption)


def _roc(content: Results, models: Sequence[Row]) -> Block:
    first = contenders(content)[0]
    in_order = sorted(models, key=lambda result: result is not first)
    curves = [(result, roc) for result in in_order if (roc := result.headline.roc)]

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], **DASHED)
        for place, ((result, roc), colour) in enumerate(zip(curves, COLOURS, strict=False)):
            people = result.headline
            name = f"{label(marked(result))} (AUROC {number(people.metric('auroc'), 2)})"
            style: dict[str, Any] = {"color": colour, "zorder": 20 - place, "clip_on": False}
            width = 1.1 if place else 2.2
            axes.plot(1 - np.array(roc.specificity), roc.sensitivity, lw=width, label=name, **style)
            axes.plot(1 - people.metric("specificity"), people.metric("sensitivity"), "o", **style)
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1))
        axes.set_aspect("equal")
        axes.legend(loc="upper left", bbox_to_anchor=(1.04, 1))

    numbers = pd.concat(pd.DataFrame({"model": r.model, **roc.content()}) for r, roc in curves)
    caption = (
        f"ROC curves over people, for “{content.positive}”. A dot is the sensitivity and "
        "specificity of the table."
    )
    return plot(draw, caption, 3.7, 7.0, name="roc", numbers=numbers)
