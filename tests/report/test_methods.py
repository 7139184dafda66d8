"""`methods.md` says what ran, and nothing else."""

import re

import numpy as np
import pandas as pd
import pytest
from evaluation.planted import KEYS, on, peak, resting, trials

import evenband
from evenband import EvenbandError
from evenband.report import _Page


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("evenband.report._page", lambda *_: _Page("", "", []))


def written(out, command, data, *models, **keys):
    getattr(evenband, command)(data, *models, out=out, **keys)
    text = (out / "methods.md").read_text()
    body, references = text.split("## References")
    cited = set(re.findall(r"(\w+)(?: et al\.| and \w+)?, (\d{4})\)", body))
    assert cited == set(re.findall(r"^- (?!Understanding)(\w+).*?\((\d{4})\)", references, re.M))
    return text


def assert_says(text, *phrases, but_not=()):
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert [phrase for phrase in but_not if phrase in text] == []


def test_an_erp_study(tmp_path):
    data = trials(lambda _: 8 * on("Pz") * peak(), n_people=4, n_trials=20)
    data["P0"][0, 250:260] = 5e-4
    label = data["P0"].annotations.description[0]
    keys = KEYS | {"baseline": (None, 0), "band": (0.5, 30), "reject": 200, "line_freq": 0}
    keys |= {"ocular": "regression", "controls": "eye-artefacts", "folds": 2}
    assert_says(
        written(tmp_path, "evaluate", data, "xdawn", **keys),
        "4 recordings of 4 subjects",
        "from -0.2 to 0.8 s relative to each event",
        f"“{label}”: 39 windows of 4 subjects",
        f"exceeded ±200 µV or was saturated were rejected: {label} (1).",
        "at 0.5-30 Hz",
        "without a notch",
        "the average reference for xdawn, and the recorded reference for eye-artefacts",
        "Gratton",
        "It removed 2 of",
        "mean from -0.2 to 0 s",
        "2-fold cross-validation",
        "Rivet",
        "Maris",
        f"numpy {np.__version__}",
        but_not=["FastICA", "Geurts", "AdamW", "jackknife"],
    )


def test_a_decoder_of_a_diagnosis_names_nobody_and_keeps_text_as_text(tmp_path):
    data = resting(lambda *_: 0, ["ill", "well"] * 3, seconds=12)
    keys = {"pattern": "{subject}_{label}", "classes": {"ill": "<b>[x](y)", "well": "well"}}
    keys |= {"reference": ["O1", "O2"], "controls": "none", "folds": 3}
    assert_says(
        written(tmp_path, "fit", data, "bandpower", **keys),
        r"“\<b\>\[x\](y)”: 9 windows of 3 subjects",
        "a notch at 50 and 60 Hz",
        "We used the mean of O1 and O2 as the reference.",
        "Wilson",
        "then fitted in the same way on all the data",
        but_not=["P0", "baseline", "Ocular", "Maris"],
    )


def test_a_number_from_a_pretrained_and_tuned_encoder(tmp_path):
    data, table = resting(lambda *_: 0, "x" * 12, seconds=8), tmp_path / "people.csv"
    pd.DataFrame({"subject": [f"P{n}" for n in range(12)], "age": range(12)}).to_csv(table)
    split = {"train": [f"P{n}" for n in range(8)], "test": [f"P{n}" for n in range(8, 12)]}
    keys = {"pattern": "{subject}_x", "table": table, "label": "age", "split": split}
    keys |= {"controls": "none", "steps": 2, "mode": "finetune", "pick": ["Cz", "Pz"]}
    tuning = {"finetune": {"epochs": 1, "learning_rate": 0.002}}
    assert_says(
        written(tmp_path / "out", "evaluate", data, "fame-tiny", config=tuning, **keys),
        "the number “age”",
        "by FAME's objective (arXiv:2608.01898), on windows of 4 s, with AdamW for 2 steps",
        "AdamW for 1 epoch, in batches of 32 windows, at a peak learning rate of 0.002",
        "the same network with random weights",
        "tested once on 4 others",
        "jackknife",
        but_not=["balanced accuracy over", "cross-validation", "Bayle"],
    )


def test_a_users_own_methods_are_never_replaced(tmp_path):
    (tmp_path / "methods.md").write_text("mine")
    with pytest.raises(EvenbandError, match=r"methods\.md"):
        evenband.evaluate(trials(lambda _: 0, 4, 8), out=tmp_path, overwrite=True, **KEYS)
    assert (tmp_path / "methods.md").read_text() == "mine"
    assert not (tmp_path / "results.json").exists()
