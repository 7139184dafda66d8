"""Each specialist finds the kind of effect that it is for, and can be stored and exported."""

import numpy as np
import onnxruntime
import pytest
import torch
from data.eeg_files import write_edf
from scipy.signal import lfilter
from sklearn.ensemble import ExtraTreesClassifier

import evenband
from evenband.cli import main
from evenband.decoding.learners.trees import as_tensors
from evenband.report import _Page

KEYS = {"pattern": "{subject}.edf", "label": "events", "window": 2, "folds": 2, "controls": "none"}
TIMES = np.arange(400) / 200


def evoked(random, label):
    return label * np.outer([12, -12, 0], np.hanning(400))


def flicker(random, label):
    return np.outer(
        [3, 4, 2], np.sin(2 * np.pi * (11.25, 12)[label] * TIMES + random.uniform(0, 7))
    )


def leading(random, label):
    """One channel leads another or follows it, which no power spectrum shows."""
    source = lfilter([1], [1, -0.5], random.normal(0, 20, 404))
    return np.array([source[4:], source[:-4], 0 * TIMES])[[label, 1 - label, 2]]


def spiky(random, label):
    values = 20 * random.normal(size=(3, 400))
    return values * (random.random(400) < 0.04) * 5 if label else values


EFFECTS = {"waveform": evoked, "cca": flicker, "lagged": leading, "trees": spiky, "network": evoked}


def study(folder, effect):
    for person in range(6):
        random, labels = (
            np.random.default_rng(person),
            np.random.default_rng(person).permutation(20) % 2,
        )
        signal = np.hstack(
            [random.normal(0, 15, (3, 400)) + effect(random, label) for label in labels]
        )
        events = [(2 * n, None, "ab"[label]) for n, label in enumerate(labels)]
        write_edf(folder / f"{person}.edf", signal, events=events)
    return folder


@pytest.mark.parametrize("name", EFFECTS)
def test_it_learns_its_effect_and_exports(tmp_path, name, monkeypatch):
    monkeypatch.setattr("evenband.report._page", lambda *_: _Page("", "", []))
    data, decoder = study(tmp_path / "data", EFFECTS[name]), tmp_path / "decoder"
    own, guess = evenband.fit(data, name, out=decoder, **KEYS)["results"]
    assert (own["model"], guess["model"]) == (name, "chance")
    assert own["balanced_accuracy"] > 0.9
    session = onnxruntime.InferenceSession(evenband.export(decoder, out=tmp_path / "model.onnx"))
    X = evenband.load_windows(data, label="events", window=2).X
    expected = evenband.predict(data, decoder)[["p_a", "p_b"]]
    np.testing.assert_allclose(session.run(None, {"signal": X})[0], expected, atol=0.01)


def test_a_forest_of_tensors_votes_as_scikit_learns():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 6)).astype(np.float32), random.choice([0, 2], 300)
    forest = ExtraTreesClassifier(7, min_samples_leaf=2, random_state=0).fit(X[:200], y[:200])
    shares = as_tensors(forest, X.mean(0), 3)(torch.tensor(X[200:])).exp()
    np.testing.assert_allclose(
        (shares - shares[:, 1:2])[:, [0, 2]], forest.predict_proba(X[200:]), atol=1e-5
    )


def test_controls_suit_the_task_or_are_chosen(tmp_path, capsys):
    data, keys = study(tmp_path / "data", flicker), KEYS | {"controls": None}
    found = {row["model"]: row for row in evenband.evaluate(data, "auto", **keys)["results"]}
    assert {"xdawn", "waveform", "cca"} < found.keys()
    assert found["auto"]["balanced_accuracy"] > found["cca"]["balanced_accuracy"] - 0.03
    assert all(chosen["models"]["cca"] > 0.5 for chosen in found["auto"]["chosen"])
    flags = ["--label", "events", "--pattern", KEYS["pattern"], "--out", str(tmp_path / "out")]
    main(["evaluate", str(data), "--model", "cca", "--controls", "bandpower,waveform", *flags])
    printed = capsys.readouterr().out.split()
    assert "waveform" in printed
    assert "riemann" not in printed
