"""Ocular cleaning takes out the eyes, keeps the brain, and is the same wherever a decoder runs."""

import mne
import numpy as np
import pytest
from evaluation.planted import CAP, KEYS, field, gaze, on, peak, rhythm, trials

import evenband
from evenband import EvenbandError
from evenband.decoding.ocular import Ocular

EOG_CAP = [*CAP, "VEOG"]


def blinking(data, cap=CAP):
    """Blinks at random times, whatever the class."""
    spread = field("Fpz", 0.05, cap) + np.equal(cap, "VEOG")
    for seed, raw in enumerate(data.values()):
        spikes = np.random.default_rng(seed).random(raw.n_times) < 0.002
        blinks = 150e-6 * spread[:, None] * np.convolve(spikes, peak(0.3), "same")
        raw.apply_function(lambda signal, blinks=blinks: signal + blinks, channel_wise=False)
    return data


def beta(random):
    return 5 * on("C3") * rhythm(random, 20)


@pytest.mark.parametrize("method", ["ica", "regression"])
def test_blinks_go_and_a_rhythm_stays(method):
    truth = evenband.load_windows(trials(beta, 3), **KEYS).X
    data = blinking(trials(beta, 3))
    dirty, clean = (evenband.load_windows(data, **KEYS, ocular=m).X for m in (None, method))
    blinks = dirty - truth
    assert abs((clean * blinks).sum() / (blinks * blinks).sum()) < 0.1
    before, after = (abs(np.fft.rfft(X[:, CAP.index("C3")])[:, 20]) for X in (truth, clean))
    assert np.corrcoef(before, after)[0, 1] > 0.95
    assert after.mean() == pytest.approx(before.mean(), rel=0.1)


def test_regression_on_eog_is_that_of_mne():
    data, keys = blinking(trials(lambda _: 0, 2, cap=EOG_CAP), EOG_CAP), KEYS | {"pick": EOG_CAP}
    dirty, clean = (evenband.load_windows(data, **keys, ocular=m).X for m in (None, "regression"))
    info = mne.create_info(EOG_CAP, 200.0, ["eeg"] * len(CAP) + ["eog"])
    with mne.use_log_level("error"):
        raw = mne.io.RawArray(np.hstack(list(dirty)), info).set_eeg_reference([])
        expected = mne.preprocessing.EOGRegression().fit(raw).apply(raw).get_data("eeg")
    assert np.allclose(np.hstack(list(clean))[:-1], expected, atol=0.2)


def test_a_glance_no_longer_gives_the_class_away():
    data, keys = blinking(trials(gaze)), KEYS | {"controls": "eye-artefacts", "folds": 2}
    for ocular, (least, most) in {None: (0.9, 1), "ica": (0, 0.62)}.items():
        for row in evenband.evaluate(data, "waveform", **keys, ocular=ocular)["results"][:2]:
            assert least <= row["balanced_accuracy"] <= most


def test_each_fold_fits_it_on_its_training_people(monkeypatch):
    seen, fit = [], Ocular.of

    def spy(windows, method):
        seen.append(set(windows.table["subject"]))
        return fit(windows, method)

    monkeypatch.setattr(Ocular, "of", spy)
    keys = KEYS | {"controls": "none", "folds": 2, "ocular": "regression"}
    results = evenband.evaluate(trials(beta, 4), "bandpower", **keys)
    assert seen[:2] == [set(fold["train"]) for fold in results["folds"]]


def test_files_arrays_and_onnx_are_cleaned_alike(tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    monkeypatch.setattr("evenband.api.decoding.write_report", lambda _: None)
    keys = KEYS | {"baseline": (-0.2, 0), "ocular": "ica", "folds": 2, "controls": "none"}
    folder = tmp_path / "decoder"
    evenband.fit(blinking(trials(beta, 4)), "waveform", out=folder, **keys)
    calm, new = trials(beta, 1, seed=1), blinking(trials(beta, 1, seed=1))
    of_calm, of_new = (evenband.predict(data, folder)["p_b"] for data in (calm, new))
    assert abs(of_new - of_calm).mean() < of_calm.std() / 2
    X = evenband.load_windows(new, **KEYS).X
    stored = evenband.EEGClassifier.from_decoder(folder, sfreq=200, ch_names=CAP)
    assert np.allclose(stored.predict_proba(X)[:, 1], of_new, atol=1e-4)
    session = onnxruntime.InferenceSession(evenband.export(folder, out=tmp_path / "decoder.onnx"))
    assert np.allclose(session.run(["probabilities"], {"signal": X})[0][:, 1], of_new, atol=1e-4)


def test_a_cap_without_the_eyes_is_refused():
    with pytest.raises(EvenbandError, match="some near the eyes"):
        evenband.load_windows(trials(beta, 1), **KEYS, pick=CAP[4:], ocular="ica")
