"""What gives the class away, other than the brain, is removed or named."""

import edfio
import numpy as np
import pandas as pd
import pytest
from data.eeg_files import noise, write_edf

import evenband
from evenband.cli import main
from evenband.data.opening import open_corpus
from evenband.experiment.job import Job
from evenband.experiment.study import Study

KEYS = {"pattern": "{subject}_{label}.*", "window": 2}
NAMES = ("C3", "C4", "Pz")


def write(path, seed, sfreq=200, **header):
    values = np.random.default_rng(seed).normal(0, sfreq**0.5, (3, 12 * sfreq))  # one density
    header = {"physical_dimension": "uV"} | header
    values /= 1000 if header["physical_dimension"] == "mV" else 1
    signals = [
        edfio.EdfSignal(x, sfreq, label=n, **header) for n, x in zip(NAMES, values, strict=True)
    ]
    edfio.Edf(signals).write(path)


def study_of(folder, **keys):
    return Study(open_corpus(folder, **KEYS | keys), Job.make(0, "cpu", "fp32", None))


def named(study):
    return {confound.name: confound.balanced_accuracy for confound in study.confounds}


def best(found):
    return max(row["balanced_accuracy"] for row in found["results"])


def test_a_channel_that_one_class_lacks_is_not_scored(tmp_path):
    for person in range(16):
        count = 3 - person % 2
        write_edf(
            tmp_path / f"{person}_{'ab'[person % 2]}.edf", noise(person, 12, count), NAMES[:count]
        )
    found = evenband.evaluate(tmp_path, "riemann", **KEYS)
    assert best(found) < 0.7
    assert "without Pz" in found["restrictions"][0]


def test_frequencies_that_one_class_lacks_are_not_scored(tmp_path, capsys):
    for person in range(16):
        write(tmp_path / f"{person}_{'ab'[person % 2]}.edf", person, (200, 64)[person % 2])
    flags = ["--pattern", KEYS["pattern"], "--model", "spectrum", "--out", str(tmp_path / "out")]
    main(["evaluate", str(tmp_path), *flags])
    rows = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert (rows["prediction"] == rows["label"]).groupby(rows["model"]).mean().max() < 0.7
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    for text in (capsys.readouterr().out, page[: page.index("<img")]):
        assert "Scored up to 28.8 Hz" in text
        assert "sampling rate alone reaches a balanced accuracy of 1.00" in text


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ({"prefiltering": "LP:35Hz"}, "low-pass filter"),
        ({"prefiltering": "HP:1Hz"}, "high-pass filter"),
        ({"physical_dimension": "mV"}, "stored unit"),
    ],
)
def test_what_differs_in_the_header_is_named(tmp_path, header, name):
    for person in range(12):
        write(tmp_path / f"{person}_{'ab'[person % 2]}.edf", person, **header if person % 2 else {})
    assert named(study_of(tmp_path)) == {name: 1}


def test_other_columns_of_the_table_are_named_and_names_are_not(tmp_path):
    random, is_ill = np.random.default_rng(0), np.arange(40) >= 20
    for person in range(40):
        write_edf(tmp_path / "data" / f"p{person}.edf", noise(person, 4))
    columns = {
        "subject": [f"p{person}" for person in range(40)],
        "number": range(100, 140),
        "group": np.where(is_ill, "ill", "well"),
        "site": np.where(is_ill ^ (np.arange(40) % 10 == 0), "north", "south"),
        "age": (30 + 25 * is_ill + 5 * random.normal(size=40)).round(1),
        "sex": ["f", "m"] * 20,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "people.csv", index=False)
    keys = {"pattern": "{subject}.edf", "table": tmp_path / "people.csv", "label": "group"}
    found = named(study_of(tmp_path / "data", **keys))
    assert found == pytest.approx({"age (of the table)": 1, "site (of the table)": 0.9}, abs=0.06)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_class_that_always_comes_first_is_named(tmp_path, is_shuffled):
    for person in range(8):
        labels = ["rest"] * 10 + ["task"] * 10
        labels = np.random.default_rng(person).permutation(labels) if is_shuffled else labels
        events = [(1 + 2 * n, None, str(label)) for n, label in enumerate(labels)]
        write_edf(tmp_path / f"{person}_x.edf", noise(person, 44), events=events)
    found = named(study_of(tmp_path, label="events"))
    assert found == ({} if is_shuffled else {"time within the recording": 1})


def test_caps_that_are_unrelated_to_the_class_raise_no_alarm(small_cohort):
    study = Study(open_corpus(small_cohort), Job.make(0, "cpu", "fp32", None))
    assert len(study.windows.present_montages) == 2
    assert study.confounds == study.restrictions == []
