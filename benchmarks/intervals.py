"""How often the intervals miss the truth, on simulated features.

    python benchmarks/intervals.py [--draws 300]

Every person and recording has a signature of its own, and neighbouring windows are alike. Two
feature sets are probed on evenband's own folds, as `evaluate` does. Under no effect the truth is
chance. With an effect it is the mean score over all draws.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from evenband.data.splits import make_folds, selection_splits
from evenband.data.target import Target
from evenband.data.task import Task
from evenband.decoding.predictions import prediction_table
from evenband.decoding.ridge import fit_ridge
from evenband.evaluation.uncertainty import interval, p_value, paired_difference

WIDTHS = (8, 40)
N_WINDOWS = 12  # of a recording


class Design(NamedTuple):
    label: str  # belongs to the "person", to each "recording" or to each "trial"
    people: int
    rare: float = 0.5  # the share of the first class
    split: str = "subject"
    effect: float = 0.0
    n_classes: int = 2
    likeness: float = 0.0  # of neighbouring windows, as when they overlap

    def __str__(self) -> str:
        said = [f"{self.people} {'people' if self.people > 1 else 'person'}"]
        said += [f"a class a {self.label}"]
        said += [f"{self.rare:.0%} in one class"] * (self.rare != 0.5)
        said += [f"{self.n_classes} classes"] * (self.n_classes > 2)
        said += [f"`{self.split}`"] * (self.split != "subject")
        said += ["overlapping windows"] * (self.likeness > 0)
        return ", ".join(said + ["**an effect**"] * (self.effect > 0))


DESIGNS = [
    *(Design("person", n) for n in (8, 12, 30, 80)),
    Design("person", 30, 1 / 6),
    Design("person", 24, n_classes=3),
    *(Design("person", n, split="holdout") for n in (20, 60)),
    *(Design("recording", n) for n in (4, 10, 36)),
    Design("recording", 10, likeness=0.9),
    *(Design("recording", n, split="holdout") for n in (10, 36)),
    Design("trial", 8, 1 / 6),
    Design("trial", 1, split="recording", likeness=0.9),
    *(Design("person", n, effect=2.5) for n in (30, 80)),
    *(Design("recording", n, effect=1.5) for n in (10, 36)),
]


def simulated(design: Design, random: np.random.Generator) -> tuple[pd.DataFrame, list[np.ndarray]]:
    n_classes = design.n_classes
    each = {"person": 1, "recording": n_classes}.get(design.label, 4 + 2 * (design.people == 1))
    recordings = np.repeat(np.arange(design.people * each), N_WINDOWS)
    people = recordings // each
    units = {"person": people, "recording": recordings}.get(design.label, np.arange(len(people)))
    classes = np.arange(units.max() + 1) % n_classes
    if design.rare != 0.5:
        classes = (np.arange(len(classes)) % round(1 / design.rare) > 0).astype(int)
    labels = (classes if design.label == "recording" else random.permutation(classes))[units]
    table = pd.DataFrame({"subject": people, "recording": recordings, "label": labels}).astype(str)

    def features(width: int) -> np.ndarray:
        noise = random.normal(size=(len(table), width))
        values = lfilter([(1 - design.likeness**2) ** 0.5], [1, -design.likeness], noise, axis=0)
        values += random.normal(size=(design.people, width))[people]
        values += 0.5 * random.normal(size=(recordings.max() + 1, width))[recordings]
        values[:, :4] += design.effect / 2 * labels[:, None]
        return values.astype(np.float32)

    return table.assign(onset=np.arange(len(table), dtype=float)), list(map(features, WIDTHS))


def predictions(design: Design, seed: int) -> Iterator[pd.DataFrame]:
    table, feature_sets = simulated(design, np.random.default_rng([seed, design.people]))
    target = target_of(design)
    labels, folds = (
        target.codes(table["label"]),
        make_folds(table, Task(split=design.split, folds=4 if design.people == 4 else 5)),
    )
    rows = [
        (f.rows(table, "train"), selection_splits(table, f), f.rows(table, "test")) for f in folds
    ]
    tested = np.concatenate([test for *_, test in rows])
    numbers = np.repeat(np.arange(len(rows)), [len(test) for *_, test in rows])
    for values in feature_sets:
        logits = [fit_ridge(values, labels, *inner).logits(values, test) for *inner, test in rows]
        found = prediction_table(table.iloc[tested], np.concatenate(logits), target)
        yield found.assign(fold=numbers)


def target_of(design: Design) -> Target:
    return Target([str(number) for number in range(design.n_classes)])


def summary(design: Design, draws: list[list[pd.DataFrame]]) -> str:
    def score(rows: pd.DataFrame) -> float:
        return (rows["prediction"] == rows["label"]).groupby(rows["label"]).mean().mean()

    scores = np.array([[score(rows) for rows in pair] for pair in draws])
    truth = scores.mean(0) if design.effect else np.full(2, 1 / design.n_classes)
    lows, highs = np.array([[interval(rows)[0] for rows in pair] for pair in draws]).transpose(
        2, 0, 1
    )
    low, high = np.transpose([paired_difference(*pair)[1] for pair in draws])
    gain = truth[0] - truth[1]
    p = np.array([p_value(rows, target_of(design)) for pair in draws for rows in pair])
    shares = (((lows > truth) | (highs < truth)).mean(), ((low > gain) | (high < gain)).mean())
    ratio = np.median(highs - lows) / (3.92 * scores.std(0).mean())
    cells = [f"{share:.1%}" for share in (*shares, (p <= 0.05).mean())]
    return f"| {design} | {truth.mean():.2f} | {' | '.join(cells)} | {ratio:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=300)
    n_draws = parser.parse_args().draws
    print("| design | truth | intervals that miss | paired ones | p ≤ 0.05 | width over need |")
    print("|---|---|---|---|---|---|")
    for design in DESIGNS:
        draws = [list(predictions(design, seed)) for seed in range(n_draws)]
        print(summary(design, draws), flush=True)


if __name__ == "__main__":
    main()
