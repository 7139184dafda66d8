"""A planted number is recovered by every way in, and a number that is not there is not found."""

import numpy as np
import pandas as pd
import pytest
import torch
from clinical.cohorts import row_of, signal, write_cohort
from data.eeg_files import CHANNELS, write_edf
from scipy import stats
from sklearn import metrics
from sklearn.base import is_regressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import evenband
from evenband import EvenbandError
from evenband.data.opening import open_corpus


def log_spread(X):
    return np.log(X.std(2))


@pytest.fixture(scope="module")
def fitted(clinic, tmp_path_factory):
    out = tmp_path_factory.mktemp("ages")
    return out, evenband.fit(clinic[0], out=out, label="age", controls="none", **clinic[1])


@pytest.fixture(scope="module")
def newcomers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newcomers")
    return folder, write_cohort(folder, range(31, 37), seed=1)


def test_auto_recovers_a_planted_number_by_the_metrics_of_scikit_learn(fitted):
    out, results = fitted
    own, windows = row_of(results, "auto"), pd.read_csv(out / "predictions.csv")
    people = windows.groupby("subject")[["label", "prediction"]].mean()
    for scores, rows in ((own, windows), (own["per_person"], people)):
        pair = rows["label"], rows["prediction"]
        expected = {
            "r2": metrics.r2_score(*pair),
            "mae": metrics.mean_absolute_error(*pair),
            "correlation": stats.pearsonr(*pair).statistic,
        }
        assert {key: scores[key] for key in expected} == pytest.approx(expected)
        assert all(low < scores[key] < high for key, (low, high) in scores["intervals"].items())
    assert own["per_person"]["ci"][0] > 0.8
    assert own["per_person"]["p_value"] < 0.01
    assert not {"cca", "xdawn"} & {name for fold in own["chosen"] for name in fold["models"]}
    drawn = pd.read_csv(out / "figures" / "predicted-against-true.csv")
    assert sorted(drawn["predicted"]) == pytest.approx(sorted(people["prediction"]))


def test_chance_predicts_each_folds_training_mean(fitted):
    out, results = fitted
    rows = pd.read_csv(out / "predictions.csv")
    means = [rows["label"][rows["fold"] != fold].mean() for fold in rows["fold"]]
    guess = row_of(results, "chance")
    assert guess["r2"] == pytest.approx(metrics.r2_score(rows["label"], means))
    assert guess["mae"] == pytest.approx(metrics.mean_absolute_error(rows["label"], means))


def test_a_number_that_the_signal_lacks_is_not_found(clinic):
    results = evenband.evaluate(clinic[0], "spectrum", label="shoe", controls="none", **clinic[1])
    own = row_of(results, "spectrum")["per_person"]
    assert own["ci"][0] < 0 < own["ci"][1]
    assert own["p_value"] > 0.05


def test_the_decoder_predicts_alike_from_files_arrays_and_onnx(clinic, newcomers, tmp_path):
    decoder, (folder, keys) = tmp_path / "decoder", newcomers
    evenband.fit(clinic[0], "bandpower", out=decoder, label="age", controls="none", **clinic[1])
    rows = evenband.predict(folder, decoder, precision="fp32", **keys)
    assert metrics.r2_score(rows["label"], rows["prediction"]) > 0.85  # six ages are still numbers
    X = evenband.load_windows(folder, **keys).X
    regressor = evenband.EEGRegressor.from_decoder(decoder, sfreq=200, ch_names=CHANNELS)
    np.testing.assert_allclose(regressor.predict(X), rows["prediction"], atol=0.05)
    with pytest.raises(EvenbandError, match="Use EEGRegressor"):
        evenband.EEGClassifier.from_decoder(decoder)
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(evenband.export(decoder, out=tmp_path / "age.onnx"))
    np.testing.assert_allclose(
        session.run(["prediction"], {"signal": X})[0], rows["prediction"], atol=0.05
    )


def test_the_regressor_works_in_scikit_learn_whatever_the_unit(clinic):
    windows = evenband.load_windows(clinic[0], label="age", **clinic[1])
    regressor = evenband.EEGRegressor("bandpower", sfreq=200, ch_names=windows.ch_names)
    assert is_regressor(regressor)
    years, days = (
        cross_val_score(regressor, windows.X, y, groups=windows.subjects, cv=GroupKFold(2))
        for y in (windows.y, 2000 - 365 * windows.y)
    )
    assert years.min() > 0.8
    np.testing.assert_allclose(years, days, atol=1e-3)
    with pytest.raises(EvenbandError, match="finite numbers"):
        regressor.fit(windows.X, windows.subjects)


class Power(torch.nn.Module):
    def __init__(self, n_channels, n_outputs):
        super().__init__()
        self.linear = torch.nn.Linear(n_channels, n_outputs)

    def forward(self, X):
        return self.linear(X.std(2).log() - 3.5)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("trees", {}),
        ("network", {}),
        (make_pipeline(FunctionTransformer(log_spread), LinearRegression()), {}),
        (Power, {"config": {"finetune": {"learning_rate": 0.1, "epochs": 10}}}),
        ("random:fame-tiny", {"mode": "finetune"}),
    ],
    ids=["trees", "network", "estimator", "own network", "fine-tuning"],
)
def test_every_kind_of_learner_recovers_it(clinic, model, settings):
    keys = clinic[1] | {"split": {"test": ["S01", "S02", "S03", "S04", "S05"]}}
    results = evenband.evaluate(clinic[0], model, label="age", controls="none", **settings, **keys)
    found = results["results"][0]["per_person"]
    assert found["correlation"] > 0.9
    assert found["r2"] > 0.3  # a network's answers are drawn towards the mean of its 13 people


@pytest.mark.parametrize("model", ["cca", "xdawn", make_pipeline(LogisticRegression())], ids=str)
def test_a_model_of_classes_is_refused(clinic, model):
    with pytest.raises(EvenbandError, match="tells classes apart, and the label is a number"):
        evenband.evaluate(clinic[0], model, label="age", **clinic[1])


def test_a_number_that_changes_within_a_person_is_scored_by_window(tmp_path):
    for person in range(8):
        for dose in (1, 2, 4):
            write_edf(tmp_path / f"{person}_{dose}.edf", signal(10 * person + dose, 15 * dose, 4))
    keys = {"pattern": "{subject}_{label}.edf", "window": 1, "folds": 2, "target": "number"}
    own = evenband.evaluate(tmp_path, "bandpower", controls="none", **keys)["results"][0]
    assert "per_person" not in own
    assert own["ci"][0] > 0.6
    assert own["p_value"] < 0.05


def test_a_column_that_gives_the_number_away_is_a_confound(fitted):
    (found,) = fitted[1]["confounds"]
    assert found["name"] == "group (of the table)"
    assert found["r2"] == pytest.approx(0.75, abs=0.1)  # that of a median split of a uniform


def test_run_pretrains_scores_and_leaves_a_decoder_of_the_number(clinic, newcomers, tmp_path):
    audit = {"windows": 60, "steps": 0, "similarity_windows": 8}
    config = {"audit": audit, "auto": {"models": ["bandpower"]}}
    keys = clinic[1] | {"label": "age", "controls": "none", "folds": 2, "config": config}
    outcome = evenband.run(clinic[0], out=tmp_path, steps=2, **keys)
    assert {row["model"] for row in outcome["results"] if "r2" in row} >= {"fame-tiny", "auto"}
    people = evenband.predict(newcomers[0], tmp_path, per_person=True, **newcomers[1])
    assert metrics.r2_score(people["label"], people["prediction"]) > 0.8


def test_a_suite_mixes_numbers_and_classes(clinic, tmp_path):
    folder, keys = clinic
    for label in ("age", "group"):
        lines = keys | {"data": folder, "label": label}
        (tmp_path / f"{label}.toml").write_text(
            "".join(
                f"{key} = {value if isinstance(value, int) else repr(str(value))}\n"
                for key, value in lines.items()
            )
        )
    text = 'tasks = ["age.toml", "group.toml"]\nmodels = ["bandpower", "waveform"]\nmetric = "mae"'
    (tmp_path / "suite.toml").write_text(text)
    found = evenband.benchmark(tmp_path / "suite.toml", out=tmp_path / "out")
    ages = {row["model"]: row["per_person"] for row in found["results"] if row["task"] == "age"}
    assert ages["bandpower"]["mae"] < ages["waveform"]["mae"]
    assert (found["ranking"][0]["model"], found["ranking"][0]["wins"]) == ("bandpower", 2)
    lead = found["comparisons"][0]["tasks"][0]["difference"]
    assert lead == pytest.approx(ages["bandpower"]["r2"] - ages["waveform"]["r2"])


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (range(11), {}, "number"),
        ([*range(10), 9], {}, None),
        ([*range(11), "n/a", "-", ""], {}, "number"),
        ([f"{n},5" for n in range(11)], {}, "number"),
        (range(11), {"target": "classes"}, "classes"),
        (range(11), {"classes": {"1": "one", "2": "two"}}, None),
        ([1, 2, 3], {"target": "Number"}, "number"),
        ([*range(11), ">89"], {}, "holds '>89'"),
        (["a", "b"], {"target": "number"}, "holds 'a', 'b'"),
    ],
)
def test_which_columns_are_numbers(clinic, tmp_path, capsys, cells, keys, expected):
    lines = [f"S{n:02};{cell}" for n, cell in enumerate(cells, 1)]
    (tmp_path / "table.csv").write_text("\n".join(["subject;score", *lines]))
    keys = clinic[1] | {"table": tmp_path / "table.csv", "label": "score"} | keys
    if expected and expected.startswith("holds"):
        with pytest.raises(EvenbandError, match=f"table.csv.*{expected}"):
            open_corpus(clinic[0], **keys)
        return
    assert open_corpus(clinic[0], **keys).task.target == expected
    is_said = "so it is predicted as a number" in capsys.readouterr().err
    assert is_said == (expected == "number" and "target" not in keys)
