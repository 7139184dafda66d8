import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from evenband.data.target import Target
from evenband.decoding.predictions import prediction_table, write_table
from evenband.decoding.temperature import fit_temperature
from evenband.evaluation.scoring import score
from evenband.evaluation.uncertainty import interval, paired_difference


def predictions(classes, seed=0, n_windows=300):
    rng = np.random.default_rng(seed)
    shares = np.arange(1, len(classes) + 1)
    truth = np.random.default_rng(0).choice(len(classes), n_windows, p=shares / shares.sum())
    subjects = [f"s{number % 10}" for number in range(n_windows)]
    table = pd.DataFrame({"recording": subjects, "subject": subjects, "onset": 0.0})
    table["label"] = np.array(classes)[truth]
    logits = np.eye(len(classes))[truth] + rng.normal(size=(n_windows, len(classes)))
    return prediction_table(table, logits, Target(classes)).assign(seed=seed)


@pytest.mark.parametrize("classes", [["a", "b"], ["a", "b", "c"]])
def test_metrics_are_scikit_learns(classes):
    table = predictions(classes)
    truth, guess = table["label"], table["prediction"]
    ranked = classes[1:] if len(classes) == 2 else classes
    marks, probabilities = pd.get_dummies(truth)[ranked], table[[f"p_{name}" for name in ranked]]
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, guess),
        "accuracy": metrics.accuracy_score(truth, guess),
        "kappa": metrics.cohen_kappa_score(truth, guess),
        "f1_weighted": metrics.f1_score(truth, guess, average="weighted"),
        "f1_macro": metrics.f1_score(truth, guess, average="macro"),
        "auroc": metrics.roc_auc_score(marks, probabilities),
        "auc_pr": metrics.average_precision_score(marks, probabilities),
    }
    result = score(table, Target(classes)).content()
    assert {key: result[key] for key in expected} == pytest.approx(expected)
    assert result["confusion"] == metrics.confusion_matrix(truth, guess).tolist()
    recalls = metrics.recall_score(truth, guess, average=None)
    assert list(result["recall"].values()) == pytest.approx(recalls)


def test_seeds_give_a_mean_and_a_spread():
    runs = [predictions(["a", "b"], seed) for seed in range(3)]
    each = [metrics.balanced_accuracy_score(run["label"], run["prediction"]) for run in runs]
    result = score(pd.concat(runs), Target(["a", "b"])).content()
    assert result["balanced_accuracy"] == pytest.approx(np.mean(each))
    assert result["sd"]["balanced_accuracy"] == pytest.approx(np.std(each, ddof=1))
    difference = paired_difference(runs[0], runs[1])
    assert difference[0] == pytest.approx(each[0] - each[1])


def test_the_interval_covers_the_truth_when_people_differ():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"subject": np.repeat(np.arange(8), 60), "label": ["a", "b"] * 240})
    covered, by_window = 0, 0
    for _ in range(200):
        skill = rng.uniform(0.4, 0.9, 8)[table["subject"]]
        hits = table.assign(hit=(rng.random(480) < skill).astype(float), window=range(480))
        _, low, high = interval(hits, "subject")
        covered += low < 0.65 < high
        _, low, high = interval(hits, "window")
        by_window += low < 0.65 < high
    assert 0.91 <= covered / 200 <= 0.99
    assert by_window / 200 < 0.7


def test_a_diagnosis_is_also_scored_person_by_person():
    table = pd.DataFrame({"subject": list("aaabbbcccddd"), "onset": 0.0})
    table = table.assign(recording=table["subject"], label=["ill"] * 6 + ["well"] * 6)
    evidence = np.array([2, 2, -1, 2, 2, -1, -2, -2, 1, 2, 2, -1])  # for "ill"; d is mistaken
    rows = prediction_table(table, np.column_stack([evidence, -evidence]), Target(["ill", "well"]))
    result = score(rows.assign(seed=0), Target(["ill", "well"])).content()
    assert result["per_person"]["confusion"] == [[2, 0], [1, 1]]


def test_calibration_recovers_a_planted_temperature():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=20_000)
    evidence = rng.normal(2.0 * labels - 1)  # the log odds are twice this
    factor, _ = fit_temperature(np.column_stack([np.zeros_like(evidence), 10 * evidence]), labels)
    assert factor == pytest.approx(0.2, rel=0.05)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@home", "-3", "plain"], "onset": [-1.5, 0, 1, 2]})
    write_table(tmp_path / "out.csv", table)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["'=name,onset", "'=1+1,-1.5", "'@home,0", "-3,1", "plain,2"]
