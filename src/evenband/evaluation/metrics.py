"""Scores of saved predictions, with intervals that treat people, not windows, as the sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from evenband.data.splits import label_belongs_to_person

SCALARS = ("balanced_accuracy", "accuracy", "kappa", "f1_weighted", "f1_macro", "auroc", "auc_pr")


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def score(predictions: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """All metrics over the pooled test windows; with several seeds, their mean and spread."""
    runs = [_score_of_one_seed(run, classes) for _, run in predictions.groupby("seed")]
    seeds = pd.DataFrame(runs)[list(SCALARS)]
    hits = mean_hits(predictions)
    unit = interval_unit(hits)
    _, low, high = interval(hits, unit)
    result: dict[str, Any] = {
        **seeds.mean().to_dict(),
        "ci": [max(low, 0.0), min(high, 1.0)],
        "ci_over": unit,
        "recall": pd.DataFrame([run["recall"] for run in runs]).mean().to_dict(),
        "confusion": np.sum([run["confusion"] for run in runs], axis=0).tolist(),
        "n_windows": len(hits),
        "per_subject": _per_group(hits, "subject"),
    }
    if len(result["per_subject"]) < 2:
        result["per_recording"] = _per_group(hits, "recording")
    if len(runs) > 1:
        result |= {"sd": seeds.std().to_dict(), "per_seed": seeds.to_dict("list")}
    if label_belongs_to_person(hits) and len(hits) > hits["subject"].nunique():
        people = score(_by_person(predictions, classes), classes)
        result["per_person"] = {key: people[key] for key in (*SCALARS, "ci", "confusion")}
    return result


def chance(labels: pd.Series, classes: Sequence[str]) -> dict[str, Any]:
    """The expected scores of guessing each class equally often."""
    counts = labels.value_counts().reindex(classes, fill_value=0).to_numpy()
    level = 1 / len(classes)
    share = counts[1] / counts.sum() if len(classes) == 2 else level
    expected = confusion_metrics(np.outer(counts, np.full(len(classes), level)), classes)
    exact = {"balanced_accuracy": level, "accuracy": level, "kappa": 0.0, "auroc": 0.5}
    return expected | exact | {"auc_pr": share, "ci": [level, level], "n_windows": len(labels)}


def confusion_metrics(confusion: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Rows are true classes, columns predicted ones."""
    hits, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    recall, f1 = hits / true, 2 * hits / (true + predicted)
    accuracy, by_luck = hits.sum() / true.sum(), true @ predicted / true.sum() ** 2
    return {
        "balanced_accuracy": float(recall.mean()),
        "accuracy": float(accuracy),
        "kappa": float((accuracy - by_luck) / (1 - by_luck)),
        "f1_weighted": float(np.average(f1, weights=true)),
        "f1_macro": float(f1.mean()),
        "recall": dict(zip(classes, recall.tolist(), strict=True)),
        "confusion": confusion.tolist(),
    }


def mean_hits(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each test window, with `hit`: the share of seeds that got it right."""
    runs = [run.reset_index(drop=True) for _, run in predictions.groupby("seed")]
    hit = np.mean([run["prediction"] == run["label"] for run in runs], axis=0)
    return runs[0][["recording", "subject", "label"]].assign(hit=hit, window=range(len(hit)))


def interval_unit(hits: pd.DataFrame) -> str:
    """Subjects; failing two of them in each class, recordings; failing those, windows."""
    for unit in ("subject", "recording"):
        if hits[unit].notna().all() and hits.groupby("label")[unit].nunique().min() > 1:
            return unit
    return "window"


def interval(hits: pd.DataFrame, unit: str) -> tuple[float, float, float]:
    """The class-balanced mean of `hit` and its 95% interval, clustered by `unit`.

    The standard error is the cluster-robust one of a mean of ratios, with Student's t, which keeps
    its coverage with few people where a bootstrap does not. It is never taken below that of
    independent windows plus two pseudo-observations, so a perfect score still has a width.
    """
    by_class = hits.groupby("label")["hit"]
    means, sizes = by_class.mean(), by_class.size()
    influence = (hits["hit"] - by_class.transform("mean")) / by_class.transform("size") / len(means)
    per_group = influence.groupby(hits[unit]).sum()
    n_groups = len(per_group)
    clustered = n_groups / max(n_groups - 1, 1) * (per_group**2).sum()
    independent = (influence**2).sum() + (2 / (sizes + 2) ** 2).sum() / len(means) ** 2
    margin = max(stdtrit(max(n_groups - 1, 1), 0.975) * clustered**0.5, 1.96 * independent**0.5)
    return float(means.mean()), float(means.mean() - margin), float(means.mean() + margin)


def paired_difference(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, Any]:
    """How much higher the first model's balanced accuracy is, on the same test windows."""
    hits = mean_hits(first)
    hits["hit"] -= mean_hits(second)["hit"]
    difference, low, high = interval(hits, interval_unit(hits))
    return {"difference": difference, "ci": [low, high]}


def _score_of_one_seed(predictions: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    truth, predicted = (
        pd.Index(classes).get_indexer(predictions[c]) for c in ("label", "prediction")
    )
    confusion = np.zeros((len(classes),) * 2, int)
    np.add.at(confusion, (truth, predicted), 1)
    probabilities = predictions[probability_columns(classes)].to_numpy()
    positives = [1] if len(classes) == 2 else range(len(classes))
    ranked = {
        name: float(np.mean([metric(truth == k, probabilities[:, k]) for k in positives]))
        for name, metric in (("auroc", roc_auc_score), ("auc_pr", average_precision_score))
    }
    return confusion_metrics(confusion, classes) | ranked


def _per_group(hits: pd.DataFrame, unit: str) -> dict[str, float]:
    """Each group's mean recall over the classes that it has."""
    recalls = hits.groupby([unit, "label"], sort=False)["hit"].mean()
    return recalls.groupby(unit, sort=False).mean().to_dict()


def _by_person(predictions: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """One prediction for each person, from the mean of their windows' probabilities."""
    columns = probability_columns(classes)
    people = predictions.groupby(["seed", "subject", "label"], as_index=False)[columns].mean()
    prediction = np.asarray(classes, object)[people[columns].to_numpy().argmax(1)]
    return people.assign(prediction=prediction, recording=people["subject"])
