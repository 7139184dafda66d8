"""How often the intervals over people hold the truth, on simulated features.

    python benchmarks/people.py [N_STUDIES]

Each study has evenband's own folds, ridge probe and scores. The truth is the score of that study's
fitted models on 2,000 new people. Without a signal, it also counts the studies that claim one.
"""

import sys

import numpy as np
import pandas as pd

from evenband.data.splits import make_folds, selection_splits
from evenband.data.target import Target
from evenband.data.task import Task
from evenband.decoding.predictions import prediction_table
from evenband.decoding.ridge import fit_ridge
from evenband.decoding.temperature import trust
from evenband.evaluation.metrics import Outcomes, metrics_of
from evenband.evaluation.scoring import score
from evenband.results.scores import Scores

N_FEATURES, N_WINDOWS, N_NEW = 30, 4, 2000
CLASSES, NUMBER = Target(["control", "patient"]), Target()


def people(random: np.random.Generator, n: int, target: Target, strength: float):
    """Each has features of their own, which their windows share. Numbers are skewed."""
    labels = (random.gamma(4, size=n) - 4) / 2 if target.is_number else np.arange(n) % 2
    own = random.normal(size=(n, N_FEATURES))
    own[:, :5] += strength * (labels if target.is_number else 2 * labels - 1)[:, None]
    noise = random.normal(size=(n * N_WINDOWS, N_FEATURES))
    return own.repeat(N_WINDOWS, 0) + noise, labels.repeat(N_WINDOWS)


def study(seed: int, n: int, target: Target, strength: float) -> tuple[Scores, dict[str, float]]:
    """The scores per person, and the true ones."""
    random = np.random.default_rng(seed)
    (X, y), (new_X, new_y) = (people(random, size, target, strength) for size in (n, N_NEW))
    new_X, new_y = new_X.reshape(N_NEW, N_WINDOWS, -1).mean(1), new_y[::N_WINDOWS]
    who = np.arange(n).repeat(N_WINDOWS)
    table = pd.DataFrame({"subject": who.astype(str), "label": target.names(y)})
    table = table.assign(recording=table["subject"], onset=range(len(y)))
    tested, outputs = [], []
    for number, fold in enumerate(make_folds(table, Task(), seed)):
        train, test = fold.rows(table, "train"), fold.rows(table, "test")
        mean, sd = (y[train].mean(), y[train].std()) if target.is_number else (0, 1)
        labels, held = (y - mean) / sd if target.is_number else y, selection_splits(table, fold)
        fit, order = fit_ridge(X, labels, train, held), np.concatenate(held)
        factor = sd * trust(fit.held_out, labels[order], who[order])
        logits = mean + factor * fit.logits(X, test)
        tested.append(prediction_table(table.iloc[test], logits, target).assign(fold=number))
        outputs.append(mean + factor * fit.logits(new_X, np.arange(N_NEW)))
    scores = score(pd.concat(tested).assign(seed=0), target).headline
    truth, pooled = np.tile(new_y, len(outputs)), np.concatenate(outputs)
    answers = target.codes(pd.Series(target.answers(pooled)))
    outcomes = Outcomes(truth, answers, pooled - pooled[:, :1], np.ones(len(truth)), 1)
    metrics = metrics_of(target.is_number)
    true = {name: metrics[name].compute(outcomes) for name in scores.intervals if name in metrics}
    if not target.is_number:
        true |= {
            "sensitivity": answers[truth == 1].mean(),
            "specificity": 1 - answers[truth == 0].mean(),
        }
    return scores, true


def main(n_studies: int) -> None:
    for target in (NUMBER, CLASSES):
        rows, level = [], 0 if target.is_number else 0.5
        for n in (20, 80):
            for strength in (0, 0.4, 1.0):
                found = [study(seed, n, target, strength) for seed in range(n_studies)]
                each = pd.DataFrame(
                    {"true score": next(iter(true.values())), "found": scores.score}
                    | {k: low <= true[k] <= high for k, (low, high) in scores.intervals.items()}
                    | {"above chance": scores.ci[0] > level, "p < 0.05": scores.p_value < 0.05}
                    for scores, true in found
                )
                rows.append({"people": n, "signal": strength, **each.mean()})
        print(pd.DataFrame(rows).round(2).to_string(index=False), end="\n\n", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
