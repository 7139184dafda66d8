"""`auto`, and calibration to a new person."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from data.eeg_files import noise, write_edf
from decoding.flicker import CHANNELS, LABELS, TASK, write

import evenband
from evenband import EEGClassifier, EvenbandError
from evenband.data.opening import open_corpus
from evenband.evaluation.cross_validation import fit_fold
from evenband.experiment.job import AutoSettings, Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.study import Study
from evenband.storage import read_json

CLASSICAL = {"auto": {"models": ["bandpower", "spectrum", "riemann"]}}


def scores(results):
    return {result["model"]: result["balanced_accuracy"] for result in results["results"]}


def test_fit_defaults_to_auto_and_the_decoder_stands_alone(stacked, tmp_path):
    own = read_json(stacked / "results.json")["results"][0]
    members = {*AutoSettings().models, "evenband-base"}
    assert (own["model"], set(own["chosen"][0]["models"])) == ("auto", members)
    assert "auto chose on average" in (stacked / "report.html").read_text()
    for number, channels in enumerate((CHANNELS, CHANNELS[:-2])):
        rows = evenband.predict(write(tmp_path / f"{number}.edf", 9, channels), stacked)
        assert list(rows["prediction"]) == LABELS


def test_the_stored_stack_is_the_one_that_was_scored(study):
    job = Job.make(0, "cpu", "fp32", {"training": {"steps": 2}})
    scored = Study(open_corpus(study, **TASK), job)
    fold, windows = scored.folds[0], scored.windows
    learner = scored.learner_for(resolve_model("auto", job), job, scored.folds)(fold)
    decoder, rows = (
        fit_fold(learner, scored.store, fold, 0).decoder,
        fold.rows(windows.table, "test"),
    )
    again = decoder.window_logits(windows[rows], job.runtime)
    np.testing.assert_allclose(again, scored.store.logits(decoder, rows), atol=1e-3)


def test_auto_finds_the_one_member_that_can_see_the_class(tmp_path):
    """The classes differ only in the sign of a correlation, which no power spectrum shows."""
    for person in range(8):
        for label, sign in (("with", 1), ("against", -1)):
            first, own, third = noise(10 * person + sign + 1, seconds=24)
            signal = np.array([first, sign * first + own, third])
            write_edf(tmp_path / f"{person}_{label}.edf", signal)
    found = evenband.evaluate(tmp_path, "auto", config=CLASSICAL, pattern="{subject}_{label}.edf")
    assert scores(found)["auto"] > 0.95 > 0.7 > scores(found)["spectrum"]
    assert all(chosen["models"]["riemann"] > 0.8 for chosen in found["results"][0]["chosen"])


def test_xdawn_is_not_trusted_for_the_labels_that_it_has_seen():
    rng = np.random.default_rng(0)
    X, y = rng.normal(0, 10, (160, 24, 200)), np.arange(160) % 2
    names = [f"E{n}" for n in range(24)]
    model = EEGClassifier("xdawn", sfreq=200, ch_names=names).fit(X[:60], y[:60])
    assert model.predict_proba(X[60:]).max(1).mean() < 0.62


def test_the_default_estimator_takes_epochs_shorter_than_a_patch():
    rng = np.random.default_rng(0)
    X, y = rng.normal(0, 10, (80, 3, 120)), np.arange(80) % 2
    X[y == 1, 0, 50:80] += 15 * np.hanning(30)
    model = EEGClassifier(sfreq=200, ch_names=["Cz", "Pz", "Fz"]).fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) >= 0.85


def test_auto_is_refused_where_there_are_no_labels_to_choose_by(study, tmp_path):
    with pytest.raises(EvenbandError, match="chosen with labels"):
        evenband.embed(study, "auto", **TASK)
    with pytest.raises(EvenbandError, match="their own names"):
        evenband.audit(study, "auto", **TASK)
    with pytest.raises(EvenbandError, match="frozen features"):
        evenband.evaluate(study, "auto", config={"auto": {"models": ["auto"]}}, **TASK)


def test_a_member_that_saw_the_test_people_is_refused(study, checkpoint):
    config = {"auto": {"models": [str(checkpoint), "spectrum"]}}
    with pytest.raises(EvenbandError, match="small was pretrained on"):
        evenband.evaluate(study, "auto", config=config, **TASK)


def people(folder, numbers):
    """Each person's own gain is far larger than the difference between the classes."""
    folder.mkdir()
    for person in numbers:
        gain = np.random.default_rng(person).uniform(0.3, 3, (3, 1))
        for place, label in enumerate(("low", "high")):
            signal = gain * (1 + 0.2 * place) * noise(2 * person + place, seconds=24)
            write_edf(folder / f"{person}_{label}.edf", signal)
    return folder


def test_calibration_is_its_own_row_and_carries_over_to_predict(tmp_path):
    keys, decoder = {"pattern": "{subject}_{label}.edf"}, tmp_path / "decoder"
    known, new = people(tmp_path / "known", range(8)), people(tmp_path / "new", (20, 21))
    found = scores(evenband.fit(known, "bandpower", out=decoder, calibrate=True, **keys))
    assert found["bandpower (calibrated)"] > 0.95 > 0.8 > found["bandpower"]
    assert found["bandpower"] == scores(evenband.evaluate(known, "bandpower", **keys))["bandpower"]
    assert "not comparable" in (decoder / "report.html").read_text()

    rows = evenband.predict(new, decoder, **keys)
    assert (rows["prediction"] == rows["label"]).mean() > 0.9
    alone = evenband.predict(new, decoder, pattern="{subject}0_{label}.edf")
    pd.testing.assert_series_equal(alone["p_low"], rows["p_low"][: len(alone)])
    with pytest.raises(EvenbandError, match="would erase the class, as there is one recording"):
        evenband.predict(new / "20_low.edf", decoder, pattern="{subject}_*.edf")
    with pytest.raises(EvenbandError, match="would erase the class"):
        evenband.adapt(new / "20_low.edf", decoder, out=tmp_path / "mine")
    (new / "21_high.edf").unlink()
    some = evenband.predict(new, decoder, **keys)
    assert set(some["subject"]) == {"20"}
    assert "every window is labelled low" in some.attrs["refused"]["21_low.edf"]
    with pytest.raises(EvenbandError, match="none is known"):
        evenband.predict(new, decoder)
    with pytest.raises(EvenbandError, match="all their windows"):
        evenband.export(decoder, out=tmp_path / "x.onnx")

    person = evenband.load_windows(new, pattern="{subject}0_{label}.edf")
    signal = torch.from_numpy(person.X)
    adapted = evenband.load(decoder).adapted(signal, person.ch_names)
    one = adapted(signal[:1], person.ch_names).detach()[0, adapted.classes.index("low")]
    assert one == pytest.approx(alone["p_low"][0], abs=1e-4)
    assert evenband.export(adapted, out=tmp_path / "x.onnx").exists()


def test_calibration_is_refused_for_a_label_that_belongs_to_the_person(tmp_path):
    for person in range(6):
        write_edf(tmp_path / f"{person}_{'ab'[person % 2]}.edf", noise(person, seconds=12))
    with pytest.raises(EvenbandError, match="would erase the label"):
        evenband.evaluate(tmp_path, "spectrum", calibrate=True, pattern="{subject}_{label}.edf")


def test_a_suite_finds_members_beside_itself_and_a_decoder_names_no_path(
    study, checkpoint, tmp_path
):
    shutil.copytree(checkpoint, tmp_path / "mine")
    suite = tmp_path / "suite.toml"
    suite.write_text('models = ["auto"]\nallow_overlap = true\nauto.models = ["mine", "spectrum"]')
    found = evenband.benchmark(suite, data=study, config={"task": TASK}, out=tmp_path / "suite")
    assert found["results"][0]["overlap"]

    config = {"auto": {"models": [str(checkpoint)]}, "encoder": {str(checkpoint): {}}}
    evenband.fit(study, out=tmp_path / "decoder", config=config, **TASK)
    for path in (tmp_path / "decoder").glob("*.json"):
        assert str(checkpoint.parent) not in path.read_text()
