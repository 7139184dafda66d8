"""From a table of predictions to scores."""

import numpy as np
import pandas as pd

from evenband.data.clusters import clusters_of
from evenband.data.splits import label_belongs_to_person
from evenband.data.target import Target
from evenband.decoding.predictions import by_person
from evenband.evaluation import diagnosis, regression
from evenband.evaluation.metrics import Outcomes, metrics_of
from evenband.evaluation.regression import runs_of
from evenband.evaluation.uncertainty import interval, mean_hits, p_value, widening
from evenband.results.scores import Points, Scores

_MOST_POINTS = 2000


def score(predictions: pd.DataFrame, target: Target) -> Scores:
    """All metrics over the pooled test windows; of several runs, their mean and spread."""
    scores = _scores(predictions, target)
    if label_belongs_to_person(predictions):
        scores.per_person = _scores(people_of(predictions, target), target, is_by_person=True)
    if target.is_number:
        each = (
            as_headlined(predictions).groupby(["recording", "onset", "label"])["prediction"].mean()
        )
        if scores.per_person is None and len(each) > _MOST_POINTS:
            each = each.sample(_MOST_POINTS, random_state=0)
        true = each.index.get_level_values("label").tolist()
        scores.headline.points = Points(true=true, predicted=each.tolist())
    return scores


def people_of(predictions: pd.DataFrame, target: Target) -> pd.DataFrame:
    """One prediction for each person in each run, as a table in which each has one window."""
    people = by_person(predictions, target, [*runs_of(predictions), "fold"])
    return people.assign(recording=people["subject"], onset=0.0)


def as_headlined(predictions: pd.DataFrame, is_by_person: bool | None = None) -> pd.DataFrame:
    """The table that the headline is of: of people where the label is theirs, else of windows."""
    if not (label_belongs_to_person(predictions) if is_by_person is None else is_by_person):
        return predictions
    classes = [column[2:] for column in predictions if column.startswith("p_")]
    return people_of(predictions, Target(classes))


def chance(predictions: pd.DataFrame, target: Target) -> Scores:
    """The expected scores of guessing each class equally often.

    For a number, those of the table's `prediction`, which is to be the training mean.
    """
    scores = _chance(predictions, target)
    if label_belongs_to_person(predictions):
        scores.per_person = _chance(predictions.drop_duplicates(["fold", "subject"]), target)
    return scores


def _chance(predictions: pd.DataFrame, target: Target) -> Scores:
    n_windows = len(predictions) // predictions.groupby(runs_of(predictions)).ngroups
    if target.is_number:
        # What little the folds' means differ by is no prediction, so it has no correlation.
        found = _metrics(_outcomes(predictions, target), target) | {"correlation": 0.0}
        return Scores(**found, ci=(found["r2"], found["r2"]), n_windows=n_windows)
    n_classes = len(target.classes)
    level, counts = 1 / n_classes, np.bincount(target.codes(predictions["label"]), None, n_classes)
    truth, guess = np.divmod(np.arange(n_classes**2), n_classes)
    weights = level * counts[truth] * (n_windows / len(predictions))
    evens = np.full((len(truth), n_classes), level)
    outcomes = Outcomes(truth, guess, evens, weights, _positive(target))
    expected = {name: round(value, 12) + 0.0 for name, value in _metrics(outcomes, target).items()}
    return Scores(
        **expected | {"balanced_accuracy": level},
        ci=(level, level),
        recall=dict.fromkeys(target.classes, level),
        confusion=weights.reshape(n_classes, -1).tolist(),
        n_windows=n_windows,
    )


def _scores(predictions: pd.DataFrame, target: Target, is_by_person: bool = False) -> Scores:
    runs = [_outcomes(run, target) for _, run in predictions.groupby(runs_of(predictions))]
    finds_positives = is_by_person and target.positive is not None
    seeds = pd.DataFrame(
        _metrics(run, target) | (diagnosis.rates(run) if finds_positives else {}) for run in runs
    )
    hits = mean_hits(predictions)
    per_subject = _per_group(hits, "subject", target)
    scores = Scores(
        **seeds.mean().to_dict(),
        ci=interval(predictions)[0],
        p_value=p_value(predictions, target),
        ci_over=clusters_of(hits)[0],
        n_windows=len(hits),
        per_subject=per_subject,
        per_recording=_per_group(hits, "recording", target) if len(per_subject) < 2 else None,
        sd=seeds.std().to_dict() if len(runs) > 1 else None,
        per_seed=seeds.to_dict("list") if len(runs) > 1 else None,
    )
    if target.is_number:
        scores.intervals = regression.intervals(predictions)
        return scores
    confusion = np.zeros((len(target.classes),) * 2, int)
    for run in runs:
        np.add.at(confusion, (run.truth, run.predicted), 1)
    scores.confusion = confusion.tolist()
    recalls = (confusion.diagonal() / confusion.sum(1)).tolist()
    scores.recall = dict(zip(target.classes, recalls, strict=True))
    if is_by_person:
        shares_training = predictions["fold"].nunique() > 1
        auroc = diagnosis.auroc_interval(scores.metric("auroc"), runs[0], shares_training)
        scores.intervals = {"balanced_accuracy": scores.ci, "auroc": auroc}
        if finds_positives:
            n_positive = int((runs[0].truth == runs[0].positive).sum())
            factor = float(widening(np.array(scores.ci[0]), predictions))
            for name, n in (("sensitivity", n_positive), ("specificity", len(hits) - n_positive)):
                scores.intervals[name] = diagnosis.rate_interval(scores.metric(name), n, factor)
            scores.roc = diagnosis.roc(runs)
    return scores


def _positive(target: Target) -> int | None:
    return None if target.positive is None else target.classes.index(target.positive)


def _outcomes(run: pd.DataFrame, target: Target) -> Outcomes:
    truth, predicted = target.codes(run["label"]), target.codes(run["prediction"])
    probabilities = run[target.columns].to_numpy()
    return Outcomes(truth, predicted, probabilities, np.ones(len(run)), _positive(target))


def _metrics(outcomes: Outcomes, target: Target) -> dict[str, float]:
    metrics = metrics_of(target.is_number)
    return {name: float(metric.compute(outcomes)) for name, metric in metrics.items()}


def _per_group(hits: pd.DataFrame, unit: str, target: Target) -> dict[str, float]:
    """Each group's mean recall over the classes that it has, or its mean absolute error."""
    keys = [unit] if target.is_number else [unit, "label"]
    return hits.groupby(keys, sort=False)["hit"].mean().groupby(unit, sort=False).mean().to_dict()
