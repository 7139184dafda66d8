"""The curve of trials needed, and split = "within"."""

import numpy as np
import pandas as pd
import pytest
from decoding.flicker import TASK, write
from sklearn.metrics import balanced_accuracy_score
from streaming.test_adapt import session

import evenband
from evenband import EvenbandError
from evenband.cli import main
from evenband.data.splits import make_folds
from evenband.data.task import Task
from evenband.storage import read_json

KEYS = TASK | {"pattern": "{subject}", "controls": "none"}


def people():
    """Each has two frequencies of their own, so that nothing carries over."""
    return {f"P{n}": session(n, hertz=(9 + 4 * n, 27 + 4 * n), size=10) for n in range(4)}


def scores(points, method):
    return {p["trials"]: p["per_subject"] for p in points if p["method"] == method}


def test_the_curve_rises_and_its_points_are_what_adapt_gives(tmp_path, monkeypatch):
    monkeypatch.setattr("evenband.api.decoding.write_report", lambda *_: None)
    data, keys = people(), KEYS | {"lookahead": False}
    results = evenband.evaluate(data, "spectrum", curve=True, **keys)
    (curve,) = results["curves"]
    adapted, alone = (scores(curve["points"], method) for method in ("adapted", "alone"))
    assert (list(adapted), list(alone)) == ([0, 5, 12], [5, 12])
    means = [np.mean(list(each.values())) for each in (adapted[0], adapted[12], alone[12])]
    assert means[0] < 0.7 < 0.8 < min(means[1:])
    assert "not comparable" in curve["note"]
    assert "drift" not in curve["note"]

    fold = results["folds"][0]
    evenband.fit({name: data[name] for name in fold["train"]}, "spectrum", out=tmp_path, **keys)
    person = fold["test"][0]
    first = data[person].copy().set_annotations(data[person].annotations[:5])
    evenband.adapt(first, tmp_path, out=tmp_path / "own")
    for size, model in ((0, tmp_path), (5, tmp_path / "own")):
        later = evenband.predict(data[person], model)[12:]
        expected = balanced_accuracy_score(later["label"], later["prediction"])
        assert adapted[size][person] == pytest.approx(expected)


def test_the_later_labels_are_never_learned_from():
    """With each person's later labels swapped, a score of near 1 falls to near 0."""
    data = people()
    for raw in data.values():
        raw.annotations.description[12:] = list("21" * 6)
    points = evenband.evaluate(data, "spectrum", curve=[12], **KEYS)["curves"][0]["points"]
    assert [point["mean"] < 0.1 for point in points if point["trials"]] == [True, True]
    data = people()
    for raw in data.values():
        raw.annotations.description[16:] = list("21" * 4)
    within = evenband.evaluate(data, "spectrum", split="within", **KEYS)
    assert within["results"][0]["over_people"]["mean"] < 0.1


def test_the_command_prints_and_draws_both(tmp_path, capsys):
    for n in range(3):
        for day in (1, 2):
            write(tmp_path / "data" / f"{n}_{day}.edf", 2 * n + day)
    command = (
        f"evaluate {tmp_path}/data --pattern {{subject}}_{{session}}.edf --label events --window 2 "
        "--folds 3 --model spectrum --controls none"
    )
    main(f"{command} --curve 4,8 --out {tmp_path}/curve".split())
    assert "8             1.000 ± 0.000  +0.000  1.000 ± 0.000" in capsys.readouterr().out
    assert "How many trials are needed" in (tmp_path / "curve/report.html").read_text()

    main(f"{command} --split within --out {tmp_path}/within".split())
    results = read_json(tmp_path / "within/results.json")
    assert results["folds"][1] == {"train": ["1_1.edf"], "validation": [], "test": ["1_2.edf"]}
    own = pd.Series(results["results"][0]["per_subject"])
    spread = results["results"][0]["over_people"]
    assert (spread["mean"], spread["sd"], spread["n_people"]) == (own.mean(), own.std(), 3)
    assert "not comparable" in capsys.readouterr().out
    assert "not comparable" in (tmp_path / "within/report.html").read_text()


def test_overlapping_windows_are_never_on_both_sides():
    rows = [
        (person, f"{person}_{label}", None, label, onset)
        for person in "ab"
        for label in ("rest", "task")
        for onset in np.arange(30.0)
    ]
    table = pd.DataFrame(rows, columns=["subject", "recording", "session", "label", "onset"])
    for person, fold in zip("ab", make_folds(table, Task(split="within")), strict=True):
        train, test = (table.iloc[fold.rows(table, part)] for part in ("train", "test"))
        assert {*train["subject"], *test["subject"]} == {person}
        assert test["onset"].min() == train["onset"].max() + 4
        assert test["label"].nunique() == 2


def test_a_class_that_was_recorded_once_is_flagged(small_cohort):
    within = evenband.evaluate(small_cohort, "bandpower", controls="none", split="within")
    assert "drift" in [confound["name"] for confound in within["confounds"]]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"curve": [100]}, "smaller numbers"),
        ({"curve": [-5]}, "as in 5,10,20"),
        ({"curve": True, "split": "within"}, 'Use split = "subject"'),
        ({"split": "within", "repeats": 2}, "--repeats is 2"),
        ({"split": "within", "calibrate": True}, "for new people"),
    ],
)
def test_mistakes_are_named(study, keys, said):
    with pytest.raises(EvenbandError, match=said):
        evenband.evaluate(study, "spectrum", **TASK, **keys)


def test_one_decoder_for_all_gets_no_score_within_people(study, tmp_path):
    with pytest.raises(EvenbandError, match="one person's files"):
        evenband.fit(study, "spectrum", out=tmp_path, split="within", **TASK)
