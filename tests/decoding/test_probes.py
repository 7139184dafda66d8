import shutil

import numpy as np
import pytest
from data.eeg_files import noise, write_edf
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import evenband
from evenband.decoding.ridge import fit_ridge
from evenband.decoding.stacking import stack


@pytest.mark.parametrize("width", [10, 300], ids=["over features", "over windows"])
def test_ridge_matches_scikit_learn(width):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 150, p=[0.6, 0.3, 0.1])
    features = (rng.normal(5, 3, (150, width)) + labels[:, None]).astype(np.float32)
    train, test = np.arange(120), np.arange(120, 150)
    fit = fit_ridge(features, labels, train, np.split(train, 3), strengths=[0.01])

    scaled = StandardScaler().fit(features[train]).transform(features)
    weights = compute_sample_weight("balanced", labels[train])
    oracle = Ridge(0.01 * 120 * width).fit(scaled[train], np.eye(3)[labels[train]] - 1 / 3, weights)
    ours, theirs = fit.logits(features, test), oracle.predict(scaled[test])
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=0.02)


def test_the_unit_of_the_features_does_not_matter():
    rng, labels, rows = np.random.default_rng(0), np.arange(60) % 2, np.arange(60)
    features = (rng.normal(size=(60, 5)) + labels[:, None]).astype(np.float32)
    usual, tiny = (fit_ridge(features * k, labels, rows, np.split(rows, 3)) for k in (1, 1e-12))
    np.testing.assert_allclose(tiny.held_out, usual.held_out, atol=1e-3)


def test_a_fit_too_large_for_one_matrix_is_sampled(monkeypatch):
    monkeypatch.setattr("evenband.decoding.ridge._MAX_GRAM_SIZE", 60)
    rng, labels = np.random.default_rng(0), np.arange(240) % 2
    features = (rng.normal(size=(240, 80)) + labels[:, None]).astype(np.float32)
    fit = fit_ridge(features, labels, np.arange(200), np.split(np.arange(200), 4))
    assert np.isfinite(fit.held_out[:, 0]).sum() == 60
    assert (fit.logits(features, np.arange(200, 240)).argmax(1) == labels[200:]).all()


def test_stacking_adds_independent_evidence_and_drops_noise():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(3, 4000, 3))
    chances = softmax(evidence[0] + evidence[1], axis=1)
    labels = (rng.random((4000, 1)) > chances.cumsum(1)).sum(1)
    weights, _ = stack(evidence, labels)
    np.testing.assert_allclose(weights[:2], 1, atol=0.15)
    assert weights[2] == 0


@pytest.fixture(scope="module")
def loud_or_quiet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("levels")
    for person in range(6):
        write_edf(folder / f"{person}_quiet.edf", noise(person, seconds=48))
        write_edf(folder / f"{person}_loud.edf", 4 * noise(10 + person, seconds=16))
    return folder


@pytest.mark.parametrize(
    "how", [{"mode": "finetune"}, {"probe": "paper-50m"}, {"probe": "paper-1b"}], ids=str
)
def test_training_by_gradient_learns_an_unbalanced_task(loud_or_quiet, how):
    keys = {"pattern": "{subject}_{label}.edf", "folds": 2, "window": 1}
    found = evenband.evaluate(loud_or_quiet, "random:evenband-tiny", **how, **keys)
    result = found["results"][0]
    assert result["mode"] == how.get("mode", "probe")
    assert result["balanced_accuracy"] > 0.9
    for fold in found["folds"]:
        assert fold["validation"]
        assert not set(fold["validation"]) & {*fold["train"], *fold["test"]}


def test_a_recording_that_lacks_a_channel_is_scored_and_a_broken_one_reported(
    loud_or_quiet, tmp_path
):
    data = shutil.copytree(loud_or_quiet, tmp_path / "data")
    write_edf(data / "0_loud.edf", 4 * noise(99, seconds=16, n_channels=2), ("C3", "C4"))
    (data / "7_loud.edf").write_text("not a recording")
    found = evenband.evaluate(
        data, "random:evenband-tiny", out=tmp_path / "out", pattern="{subject}_{label}.edf"
    )
    for result in found["results"][:-1]:
        assert result["n_windows"] == 96
        assert result["per_subject"]["0"] > 0.85
    assert "7_loud.edf" in (tmp_path / "out" / "report.html").read_text()
