"""The decoder knows 11 Hz as "slow" and 23 Hz as "fast". The new people differ from that."""

import json

import mne
import numpy as np
import pytest
from data.eeg_files import write_edfs
from decoding.flicker import CHANNELS, TASK, write
from sklearn.metrics import balanced_accuracy_score

import evenband
from evenband import EvenbandError
from evenband.cli import main

P = ["p_slow", "p_fast"]


def session(seed, codes="12" * 12, hertz=(11, 23), size=30, own_rhythm=0):
    """`own_rhythm` is the size of an 11 Hz rhythm that never stops."""
    times = np.arange(200 * (3 * len(codes) + 2)) / 200
    values = np.random.default_rng(seed).normal(0, 10, (8, len(times)))
    values[0] += own_rhythm * np.cos(2 * np.pi * 11 * times)
    for n, code in enumerate(codes):
        during = (1 + 3 * n <= times) & (times < 4 + 3 * n)
        values[0] += size * during * np.sin(2 * np.pi * hertz[code == "2"] * times)
    raw = mne.io.RawArray(values * 1e-6, mne.create_info(CHANNELS, 200, "eeg"), verbose="error")
    return raw.set_annotations(mne.Annotations(1 + 3 * np.arange(len(codes)), 0, list(codes)))


def score_on(raw, decoder):
    rows = evenband.predict(raw, decoder)
    return balanced_accuracy_score(rows["label"], rows["prediction"])


def test_a_person_unlike_the_others_is_learned_and_the_original_is_kept(folder, tmp_path):
    stored = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    first, later = (session(seed, "12" * 20, (31, 17)) for seed in (10, 11))
    expected = evenband.adapt(first, folder, out=tmp_path)
    assert score_on(later, folder) < 0.8
    assert score_on(later, tmp_path) > 0.95
    assert expected["before"] == pytest.approx(score_on(first, folder))
    assert expected["balanced_accuracy"] > 0.9
    assert not expected["overlap"]
    assert stored == {path: path.read_bytes() for path in stored}


def test_the_adapted_decoder_streams_and_exports(decoder, tmp_path):
    import onnxruntime

    raw, before = session(11, "1221", (17, 31)), decoder.state_dict()["heads.0.sharpness"].clone()
    evenband.adapt(session(10, hertz=(17, 31)), decoder, out=tmp_path)
    assert decoder.state_dict()["heads.0.sharpness"] == before
    expected = evenband.predict(raw, tmp_path)
    stream = evenband.Stream(tmp_path, sfreq=200, ch_names=CHANNELS, stride=0)
    for onset in raw.annotations.onset:
        stream.mark(onset)
    np.testing.assert_allclose(stream.push(raw.get_data() * 1e6)[P], expected[P], atol=0.01)
    graph = onnxruntime.InferenceSession(evenband.export(tmp_path, out=tmp_path / "d.onnx"))
    names = json.loads(graph.get_modelmeta().custom_metadata_map["ch_names"])
    windows = evenband.load_windows(raw, **TASK | {"pattern": None})
    (found,) = graph.run(None, {"signal": windows.X[:, list(map(windows.ch_names.index, names))]})
    np.testing.assert_allclose(found, expected[P], atol=1e-4)


def test_a_few_trials_do_no_harm_even_with_a_wrong_label(decoder, tmp_path):
    first = session(10, "12121")
    first.annotations.description[-1] = "2"
    evenband.adapt(first, decoder, out=tmp_path)
    assert score_on(session(11), tmp_path) == 1


def test_the_expected_score_is_chance_where_there_is_nothing_to_learn(decoder, tmp_path):
    """A regression on 360 features fits 24 such trials perfectly."""
    found = [
        evenband.adapt(session(seed, size=0), decoder, out=tmp_path / str(seed))
        for seed in range(10, 14)
    ]
    assert np.mean([each["balanced_accuracy"] for each in found]) < 0.62
    assert sum(each["ci"][0] < 0.5 < each["ci"][1] for each in found) >= 3


def test_without_labels_a_bias_is_removed_and_the_labels_are_not_read(decoder, tmp_path):
    first, later = (session(seed, own_rhythm=60) for seed in (10, 11))
    found = evenband.adapt(first, decoder, out=tmp_path / "a", labels=False)
    assert "balanced_accuracy" not in found
    assert score_on(later, tmp_path / "a") > score_on(later, decoder) + 0.2
    first.annotations.description[:] = "?"
    uncued = session(12, "1111").set_annotations(None)
    evenband.adapt([first, uncued], decoder, out=tmp_path / "b", labels=False, classes=["?"])
    assert evenband.predict(later, tmp_path / "a").equals(evenband.predict(later, tmp_path / "b"))


def test_unlabelled_signal_of_one_class_is_not_taken_for_a_bias(decoder, tmp_path):
    evenband.adapt(session(10, "1" * 20).set_annotations(None), decoder, out=tmp_path)
    rows, before = (evenband.predict(session(11), model) for model in (tmp_path, decoder))
    assert rows["prediction"].tolist() == rows["label"].tolist()
    np.testing.assert_allclose(rows[P], before[P], atol=0.15)


def test_the_command_says_what_to_expect_and_marks_a_training_file(study, folder, tmp_path, capsys):
    main(["adapt", str(study / "Okafor.edf"), "--model", str(folder), "--out", str(tmp_path)])
    printed = capsys.readouterr()
    assert "Expect a balanced accuracy of 1.000" in printed.out
    assert "was trained on Okafor.edf" in printed.err
    assert evenband.load(tmp_path).score["overlap"]
    assert "Okafor" not in (tmp_path / "decoder.json").read_text()


def test_mistakes_are_named(study, folder, tmp_path):
    file = write(tmp_path / "new.edf", 8)
    for data, keys, said in [
        (session(10, "1111"), {}, "No trial has the class fast"),
        (file, {"classes": {"1": "slow", "2": "quick"}}, "has no class quick"),
        (study, {"pattern": "{subject}.edf"}, "holds 3 subjects"),
        (file, {"out": folder, "overwrite": True}, "holds the original"),
        (session(10, "12"), {"labels": False}, "4 or more"),
    ]:
        with pytest.raises(EvenbandError, match=said):
            evenband.adapt(data, folder, **{"out": tmp_path / "out"} | keys)
    assert not (tmp_path / "out").exists()


def test_a_label_that_is_the_persons_own_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("evenband.api.decoding.write_report", lambda *_: None)
    data = write_edfs(tmp_path / "data", *(f"{n}_{'ab'[n % 2]}.edf" for n in range(6)))
    keys = {"pattern": "{subject}_{label}.edf", "folds": 2, "controls": "none"}
    evenband.fit(data, "bandpower", out=tmp_path / "decoder", **keys)
    with pytest.raises(EvenbandError, match="the person's own"):
        evenband.adapt(data / "0_a.edf", tmp_path / "decoder", out=tmp_path / "out")
