"""From a table of predictions to scores."""

import numpy as np
import pandas as pd

from evenband.data.splits import label_belongs_to_person
from evenband.data.target import Target
from evenband.evaluation.metrics import METRICS, Outcomes
from evenband.evaluation.uncertainty import interval, mean_hits, p_value
from evenband.results.scores import Scores


def score(predictions: pd.DataFrame, target: Target) -> Scores:
    """All metrics over the pooled test windows; of several runs, their mean and spread."""
    runs = [_outcomes(run, target) for _, run in predictions.groupby(_runs(predictions))]
    seeds, hits = pd.DataFrame(map(_metrics, runs)), mean_hits(predictions)
    (ci, unit), per_subject = interval(predictions), _per_group(hits, "subject")
    confusion = np.zeros((len(target.classes),) * 2, int)
    for run in runs:
        np.add.at(confusion, (run.truth, run.predicted), 1)
    is_by_person = label_belongs_to_person(hits) and len(hits) > len(per_subject)
    return Scores(
        **seeds.mean().to_dict(),
        ci=ci,
        p_value=p_value(predictions, target),
        ci_over=unit,
        recall=dict(zip(target.classes, confusion.diagonal() / confusion.sum(1), strict=True)),
        confusion=confusion.tolist(),
        n_windows=len(hits),
        per_subject=per_subject,
        per_recording=_per_group(hits, "recording") if len(per_subject) < 2 else None,
        sd=seeds.std().to_dict() if len(runs) > 1 else None,
        per_seed=seeds.to_dict("list") if len(runs) > 1 else None,
        per_person=score(_by_person(predictions, target), target) if is_by_person else None,
    )


def chance(labels: pd.Series, target: Target) -> Scores:
    """The expected scores of guessing each class equally often."""
    n_classes = len(target.classes)
    level, counts = 1 / n_classes, np.bincount(target.codes(labels), minlength=n_classes)
    truth, guess = np.divmod(np.arange(n_classes**2), n_classes)
    outcomes = Outcomes(
        truth, guess, np.full((len(truth), n_classes), level), level * counts[truth]
    )
    expected = {name: round(value, 12) + 0.0 for name, value in _metrics(outcomes).items()}
    return Scores(
        **expected | {"balanced_accuracy": level},
        ci=(level, level),
        recall=dict.fromkeys(target.classes, level),
        confusion=outcomes.weights.reshape(n_classes, -1).tolist(),
        n_windows=len(labels),
    )


def _runs(predictions: pd.DataFrame) -> list[str]:
    return [column for column in ("seed", "repeat") if column in predictions]


def _outcomes(run: pd.DataFrame, target: Target) -> Outcomes:
    truth, predicted = target.codes(run["label"]), target.codes(run["prediction"])
    return Outcomes(truth, predicted, run[target.columns].to_numpy(), np.ones(len(run)))


def _metrics(outcomes: Outcomes) -> dict[str, float]:
    return {name: float(metric.compute(outcomes)) for name, metric in METRICS.items()}


def _per_group(hits: pd.DataFrame, unit: str) -> dict[str, float]:
    """Each group's mean recall over the classes that it has."""
    recalls = hits.groupby([unit, "label"], sort=False)["hit"].mean()
    return recalls.groupby(unit, sort=False).mean().to_dict()


def _by_person(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    """One prediction for each person, from the mean of their windows' probabilities."""
    columns = target.columns
    people = predictions.groupby([*_runs(predictions), "fold", "subject", "label"], as_index=False)[
        columns
    ].mean()
    prediction = target.names(people[columns].to_numpy().argmax(1))
    return people.assign(prediction=prediction, recording=people["subject"], onset=0.0)
