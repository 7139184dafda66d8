"""One prediction a person: its metrics, its intervals and its tables."""

import shutil

import numpy as np
import pandas as pd
import pytest
from clinical.cohorts import row_of, signal
from data.eeg_files import write_edf
from scipy import stats
from scipy.special import ndtri
from sklearn import metrics

import evenband
from evenband import EvenbandError
from evenband.data.target import Target
from evenband.decoding.predictions import prediction_table
from evenband.evaluation.diagnosis import auroc_interval, rate_interval
from evenband.evaluation.metrics import Outcomes
from evenband.evaluation.scoring import as_headlined, score
from evenband.evaluation.uncertainty import paired_difference

GROUPS = Target(["control", "patient"])


@pytest.fixture(scope="module")
def scored(clinic, tmp_path_factory):
    """`waveform` knows nothing of the planted rhythm, so it makes errors of both kinds."""
    out, keys = tmp_path_factory.mktemp("scored"), {"label": "group", **clinic[1]}
    return out, evenband.evaluate(clinic[0], "waveform", controls="bandpower", out=out, **keys)


def table_of(labels, outputs, target, folds):
    people = np.arange(len(labels)).repeat(len(outputs) // len(labels))
    table = pd.DataFrame({"subject": people.astype(str), "label": target.names(labels[people])})
    table = table.assign(recording=table["subject"], onset=range(len(table)))
    return prediction_table(table, outputs, target).assign(fold=people % folds, seed=0)


def test_the_scores_of_people_are_scikit_learns(scored):
    out, results = scored
    windows, own = pd.read_csv(out / "predictions.csv"), row_of(results, "waveform")["per_person"]
    people = windows[windows["model"] == "waveform"].groupby("subject")
    truth, risk = people["label"].first() == "case", people["p_case"].mean()
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, risk > 0.5),
        "sensitivity": metrics.recall_score(truth, risk > 0.5),
        "specificity": metrics.recall_score(truth, risk > 0.5, pos_label=False),
        "auroc": metrics.roc_auc_score(truth, risk),
    }
    assert results["positive"] == "case"
    assert {key: own[key] for key in expected} == pytest.approx(expected)
    assert own["intervals"].keys() == expected.keys()
    assert all(low <= own[key] <= high for key, (low, high) in own["intervals"].items())
    assert own["confusion"] == metrics.confusion_matrix(~truth, risk <= 0.5).tolist()
    curve = pd.read_csv(out / "figures" / "roc.csv").query("model == 'waveform'")
    area = metrics.auc(1 - curve["specificity"], curve["sensitivity"])
    assert area == pytest.approx(expected["auroc"])


def test_people_csv_has_a_row_a_person_and_models_are_compared_on_them(scored):
    out, results = scored
    people = pd.read_csv(out / "people.csv")
    assert list(people["subject"]) == [f"S{n:02}" for n in range(1, 19)]
    assert set(people["n_windows"]) == {8}
    assert list(people["correct"]) == list(people["label"] == people["prediction"])
    first, second = (
        metrics.balanced_accuracy_score(people["label"], people[column])
        for column in ("prediction (bandpower)", "prediction")
    )
    (found,) = (c for c in results["comparisons"] if "muscle-artefacts" not in c.values())
    assert (found["model"], found["difference"]) == ("bandpower", pytest.approx(first - second))


def test_a_lead_over_windows_is_no_lead_if_the_same_people_are_right():
    labels = np.arange(84) % 2
    truth = np.eye(2)[labels.repeat(10)]
    unsure = np.where((np.arange(840) % 10 < 2)[:, None], 1 - truth, truth)
    first, second = (table_of(labels, logits, GROUPS, 5) for logits in (truth, unsure))
    assert paired_difference(first, second)[1][0] > 0.1
    gain, (low, high) = paired_difference(as_headlined(first), as_headlined(second))
    assert gain == 0
    assert low < 0 < high


@pytest.mark.parametrize(("right", "n"), [(0, 5), (7, 12), (45, 45)])
def test_the_interval_of_a_rate_is_wilsons(right, n):
    expected = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert rate_interval(right / n, n, 1.0) == pytest.approx(tuple(expected), abs=1e-3)


@pytest.mark.parametrize("target", [GROUPS, Target()], ids=["classes", "number"])
def test_intervals_hold_chance_when_nothing_is_there(target):
    """A ridge regression on features that tell people apart, and say nothing of their labels."""
    random, n, claims = np.random.default_rng(0), 30, []
    for _ in range(40):
        labels = random.normal(size=n) if target.is_number else np.arange(n) // 15
        X, y, guesses = random.normal(size=(n, 10)), labels - labels.mean(), np.empty(n)
        for fold in range(5):
            test = np.arange(n) % 5 == fold
            weights = np.linalg.solve(X[~test].T @ X[~test] + 50 * np.eye(10), y[~test] @ X[~test])
            guesses[test] = X[test] @ weights
        outputs = guesses[:, None] if target.is_number else np.outer(guesses, [-1, 1])
        found = score(table_of(labels, outputs.repeat(3, 0), target, 5), target).per_person
        level = 0 if target.is_number else 0.5
        is_above = [low > level for key, (low, _) in found.intervals.items() if key != "mae"]
        claims.append([*is_above, found.p_value < 0.05])
    assert np.mean(claims, 0).max() <= 0.1


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["AD", "HC"], "AD"),
        (["control", "schizophrenia"], "schizophrenia"),
        (["depressed", "Healthy control"], "depressed"),
        (["non-responder", "responder"], "responder"),
        (["abnormal", "normal"], "abnormal"),
        (["1", "0"], "1"),
        (["left", "right"], "right"),
        (["a", "b", "c"], None),
    ],
)
def test_the_default_positive_class_is_the_one_that_is_no_control(classes, expected):
    assert Target(classes).positive == expected


def test_positive_swaps_sensitivity_and_specificity(clinic, scored):
    keys = {"label": "group", "controls": "none", **clinic[1]}
    swapped = evenband.evaluate(clinic[0], "waveform", positive="Control", **keys)
    ours, usual = (row_of(results, "waveform")["per_person"] for results in (swapped, scored[1]))
    assert swapped["positive"] == "control"
    assert usual["sensitivity"] != usual["specificity"]
    assert ours["sensitivity"] == pytest.approx(usual["specificity"])
    assert ours["auroc"] == pytest.approx(usual["auroc"])
    with pytest.raises(EvenbandError, match="Use one of case, control"):
        evenband.evaluate(clinic[0], "waveform", positive="ill", **keys)


def test_people_and_windows_that_are_lost_are_counted_by_class(clinic, tmp_path):
    folder = shutil.copytree(clinic[0], tmp_path / "clinic")
    table = pd.read_csv(folder / "people.csv").set_index("subject")
    cases, controls = (table.index[table["group"] == name] for name in ("case", "control"))
    loud = signal(99, 20)
    loud[:, 700:710] = 5000
    write_edf(folder / f"{cases[0]}.edf", loud)
    (folder / f"{cases[1]}.edf").write_bytes(b"not EEG")
    table.drop(controls[0]).to_csv(folder / "people.csv")
    keys = clinic[1] | {"table": folder / "people.csv", "label": "group", "controls": "none"}
    results = evenband.evaluate(folder, "bandpower", **keys)
    found = {row["label"]: row for row in results["cohort"]}
    people = {name: (row["people_kept"], row["people_lost"]) for name, row in found.items()}
    assert people == {"case": (8, 1), "control": (8, 0), "no label": (0, 1)}
    assert found["case"]["windows_lost"] >= 1
    assert found["case"]["windows_kept"] + found["case"]["windows_lost"] == 8 * 8
    assert (found["control"]["windows_kept"], found["control"]["windows_lost"]) == (8 * 8, 0)


@pytest.mark.parametrize("true_area", [0.6, 0.9, 0.98])
def test_the_interval_of_the_auroc_holds_the_truth_with_twenty_people(true_area):
    random, truth = np.random.default_rng(0), np.arange(20) % 2
    scores = random.normal(size=(2000, 20)) + truth * 2**0.5 * ndtri(true_area)
    areas = (scores[:, 1::2, None] > scores[:, None, ::2]).mean((1, 2))
    outcomes = Outcomes(truth, truth, np.eye(2)[truth], np.ones(20), 1)
    intervals = {area: auroc_interval(area, outcomes, False) for area in set(areas)}
    low, high = np.transpose([intervals[area] for area in areas])
    assert max((true_area < low).mean(), (true_area > high).mean()) < 0.035
    assert np.median(high - low) < 0.5
