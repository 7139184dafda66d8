"""A stored decoder on another cohort: it is not refitted, and it says whom it has seen."""

import shutil

import numpy as np
import pandas as pd
import pytest
from clinical.cohorts import KEYS, row_of, signal, write_cohort
from data.eeg_files import noise, write_edf
from sklearn import metrics

import evenband
from evenband import EvenbandError
from evenband.cli import main
from evenband.data.opening import open_corpus
from evenband.experiment.anonymity import training_record


@pytest.fixture(scope="module")
def decoder(clinic, tmp_path_factory):
    out = tmp_path_factory.mktemp("decoder")
    evenband.fit(clinic[0], "bandpower", out=out, label="group", controls="none", **clinic[1])
    return out


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    return folder, write_cohort(folder, range(31, 41), seed=1)


def relabelled(cohort, folder, change):
    table = pd.read_csv(cohort[1]["table"])
    table.assign(group=table["group"].map(change)).to_csv(folder / "labels.csv", index=False)
    return cohort[1] | {"table": folder / "labels.csv", "controls": "none"}


def test_it_gives_the_answers_of_predict_and_a_full_report(decoder, outside, tmp_path):
    folder, keys = outside
    results = evenband.evaluate(folder, decoder, out=tmp_path, covariates="sex", **keys)
    own, people = results["results"][0], pd.read_csv(tmp_path / "people.csv")
    expected = evenband.predict(folder, decoder, per_person=True, **keys)
    assert list(people["subject"]) == list(expected["subject"])
    np.testing.assert_allclose(people["p_case"], expected["p_case"], atol=1e-6)
    assert (own["role"], own["overlap"], own["chosen"]) == ("decoder", False, [])
    assert own["per_person"]["auroc"] > 0.9
    assert set(own["subgroups"]["sex"]) == {"F", "M"}
    scores = {row["model"]: row["per_person"]["balanced_accuracy"] for row in results["results"]}
    assert {"bandpower", "covariates", "chance"} < scores.keys()
    for pair in results["comparisons"]:
        assert pair["difference"] == pytest.approx(scores[pair["model"]] - scores[pair["against"]])
    assert "was not fitted again" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures" / "roc.svg").is_file()


def test_it_does_not_learn_the_cohorts_labels(decoder, outside, tmp_path):
    keys = relabelled(outside, tmp_path, {"case": "Control", "control": "Case"})
    results = evenband.evaluate(outside[0], decoder, **keys)
    assert results["results"][0]["per_person"]["auroc"] < 0.1
    assert [(row["people_kept"], row["people_lost"]) for row in results["cohort"]] == [(5, 0)] * 2


def test_its_training_people_are_refused_or_marked(clinic, decoder, tmp_path):
    with pytest.raises(EvenbandError, match="was trained on 18 subjects of this cohort"):
        evenband.evaluate(clinic[0], decoder, **clinic[1])
    keys = clinic[1] | {"controls": "none", "allow_overlap": True, "out": tmp_path}
    assert evenband.evaluate(clinic[0], decoder, **keys)["results"][0]["overlap"] is True
    assert pd.read_csv(tmp_path / "people.csv")["overlap"].all()


def test_a_cropped_copy_under_another_name_is_recognised(tmp_path):
    keys = {"pattern": "{subject}_{label}.edf", "controls": "none", "folds": 2}
    for n, name in enumerate(["1_a", "2_a", "3_b", "4_b"]):
        write_edf(tmp_path / "old" / f"{name}.edf", noise(n, 30))
    evenband.fit(tmp_path / "old", "bandpower", out=tmp_path / "decoder", **keys)
    write_edf(tmp_path / "new" / "8_a.edf", noise(0, 30)[:, 600:])
    write_edf(tmp_path / "new" / "9_b.edf", noise(9, 30))
    with pytest.raises(EvenbandError, match=r"1 subject of this cohort \(8\)"):
        evenband.evaluate(tmp_path / "new", tmp_path / "decoder", **keys)


def test_new_recordings_under_its_training_names_are_unknown(decoder, tmp_path):
    keys = write_cohort(tmp_path, range(17, 23), seed=2)
    results = evenband.evaluate(tmp_path, decoder, controls="none", **keys)
    assert results["results"][0]["overlap"] == "unknown"


def test_a_listed_split_tests_only_the_new_people(clinic, decoder, outside, tmp_path):
    for folder in (clinic[0], outside[0]):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    old, new = (pd.read_csv(cohort[1]["table"]) for cohort in (clinic, outside))
    pd.concat([old, new]).to_csv(tmp_path / "people.csv", index=False)
    keys = KEYS | {"table": tmp_path / "people.csv", "split": {"test": list(new["subject"])}}
    own = evenband.evaluate(tmp_path, decoder, controls="none", **keys)["results"][0]
    assert (own["overlap"], own["per_person"]["n_windows"]) == (False, 10)


def test_people_in_its_folder_who_had_no_label_are_new_to_it(clinic, tmp_path):
    table, keys = pd.read_csv(clinic[1]["table"]), KEYS | {"label": "group", "controls": "none"}
    table[:12].to_csv(tmp_path / "first.csv", index=False)
    table[12:].to_csv(tmp_path / "later.csv", index=False)
    evenband.fit(clinic[0], "bandpower", out=tmp_path / "d", table=tmp_path / "first.csv", **keys)
    results = evenband.evaluate(clinic[0], tmp_path / "d", table=tmp_path / "later.csv", **keys)
    assert results["results"][0]["overlap"] is False


@pytest.mark.parametrize(
    ("names", "is_complete", "is_kept"),
    [
        (["S01", "S02", "S03"], True, True),
        (["S01", "S02", "S03"], False, False),
        (["ann1", "bo2", "cy3"], True, False),
        (["S01", "S02", "S03", "smith"], True, False),
        (["4401871", "4409932", "4415004"], True, False),
    ],
)
def test_a_decoder_remembers_only_names_that_name_nobody(tmp_path, names, is_complete, is_kept):
    for seed, name in enumerate(names):
        write_edf(tmp_path / f"{name}.edf", seed)
    (record,) = training_record(open_corpus(tmp_path, **KEYS), is_complete=is_complete)
    assert bool(record["subjects"]) == is_kept


def test_a_number_is_scored_beside_the_decoders_training_mean(clinic, outside, tmp_path):
    evenband.fit(clinic[0], "bandpower", out=tmp_path, label="age", controls="none", **clinic[1])
    results = evenband.evaluate(outside[0], evenband.load(tmp_path), controls="none", **outside[1])
    people = evenband.predict(outside[0], tmp_path, per_person=True, **outside[1])
    expected = metrics.r2_score(people["label"], people["prediction"])
    assert row_of(results, "decoder")["per_person"]["r2"] == pytest.approx(expected, abs=1e-4)
    assert expected > 0.8
    error = (people["label"] - 50).abs().mean()
    assert row_of(results, "chance")["per_person"]["mae"] == pytest.approx(error)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"case": "ill", "control": "control"}, "this cohort has ill. Map its labels"),
        ({"case": "case", "control": "case"}, "no test window of control.*--per-person"),
    ],
)
def test_other_classes_are_refused_with_advice(decoder, outside, tmp_path, change, message):
    with pytest.raises(EvenbandError, match=message):
        evenband.evaluate(outside[0], decoder, **relabelled(outside, tmp_path, change))


def test_repeats_redraw_the_controls_folds_and_leave_the_decoder_alone(decoder, outside):
    keys = outside[1] | {"controls": "waveform", "repeats": 2}
    own, control, *_ = evenband.evaluate(outside[0], decoder, **keys)["results"]
    assert own["sd"]["auroc"] == 0 < control["sd"]["auroc"]
    assert own["per_person"]["n_windows"] == 10


def test_a_cohort_without_subjects_is_scored_but_unknown(decoder, tmp_path):
    for n, (name, strength) in enumerate([("control", 20), ("case", 90)] * 2):
        write_edf(tmp_path / name / f"{n}.edf", signal(500 + n, strength))
    own = evenband.evaluate(tmp_path, decoder, pattern="{label}/*.edf")["results"][0]
    assert (own["overlap"], own["ci_over"]) == ("unknown", "recording")
    assert own["auroc"] > 0.9


def test_a_cohort_too_small_for_folds_gets_no_control(decoder, tmp_path):
    keys = write_cohort(tmp_path, [51, 52], seed=3)
    results = evenband.evaluate(tmp_path, decoder, out=tmp_path / "out", **keys)
    assert [row["role"] for row in results["results"]] == ["decoder", "chance"]
    assert "No control is scored" in results["not_scored"][0]


def test_predict_gives_a_row_a_person_without_their_rejected_windows(decoder, tmp_path):
    loud = signal(1, 10)
    loud[:, 700:710] = 5000
    for name, values in {"ann_1": loud, "ann_2": signal(2, 10), "bo_1": signal(3, 100)}.items():
        write_edf(tmp_path / "new" / f"{name}.edf", values)
    command = ["predict", str(tmp_path / "new"), "--model", str(decoder), "--per-person"]
    main([*command, "--pattern", "{subject}_{session}.edf", "--out", str(tmp_path / "people.csv")])
    people = pd.read_csv(tmp_path / "people.csv")
    windows = evenband.predict(tmp_path / "new", decoder, pattern="{subject}_{session}.edf")
    usable = windows[~windows["rejected"]].groupby("subject")["p_case"]
    assert list(people["prediction"]) == ["control", "case"]
    assert list(people["n_windows"]) == list(usable.size()) != [16, 8]
    assert list(people["p_case"]) == pytest.approx(list(usable.mean()))
    assert len(evenband.predict(tmp_path / "new", decoder, per_person=True)) == 3
