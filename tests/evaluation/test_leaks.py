"""The default score must not profit from anything of the test people."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from data.eeg_files import noise, write_edf
from scipy.signal import welch
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import evenband
from evenband.errors import EvenbandError
from evenband.training.pretraining import Pretraining

QUICK = {"steps": 2, "batch_size": 4}


def test_a_random_label_for_each_person_scores_at_chance(tmp_path):
    rng = np.random.default_rng(0)
    for subject, label in enumerate(rng.permutation(["a", "b"] * 20)):
        own_gains = rng.uniform(0.3, 3, (3, 1))
        write_edf(tmp_path / f"{subject}_{label}.edf", own_gains * noise(subject, seconds=32))
    keys = {"pattern": "{subject}_{label}.edf"}

    windows = evenband.load_windows(tmp_path, **keys)
    power = np.log(welch(windows.X)[1].mean(-1))
    by_window = KFold(shuffle=True, random_state=0)
    assert cross_val_score(KNeighborsClassifier(1), power, windows.y, cv=by_window).mean() > 0.9

    for result in evenband.evaluate(tmp_path, "random:fame-tiny", **keys)["results"]:
        assert result["balanced_accuracy"] < 0.65
        assert result["ci"][0] <= 0.5


@pytest.mark.parametrize("mode", ["probe", "finetune"])
def test_nothing_of_one_test_person_changes_what_is_said_of_another(small_cohort, tmp_path, mode):
    config = {"select": {"layers": [1, 2]}, "finetune": {"epochs": 1}}
    changed = shutil.copytree(small_cohort.parent, tmp_path / "changed")
    for seed, path in enumerate(changed.glob("*_06_*.edf")):
        write_edf(path, 5 * noise(seed, 20, 6), ("C3", "C4", "Fz", "Pz", "Fp1", "Fp2"))

    tables = []
    for number, task in enumerate((small_cohort, changed / small_cohort.name)):
        out = tmp_path / str(number)
        keys = {"split": {"test": [5, 6]}, "precision": "fp32", **QUICK}
        evenband.evaluate(task, "fame-tiny", out=out, mode=mode, config=config, **keys)
        table = pd.read_csv(out / "predictions.csv")
        tables.append(table[table["subject"] == 5].reset_index(drop=True))
    assert tables[0]["model"].nunique() >= 5
    pd.testing.assert_frame_equal(*tables, atol=1e-3)


def test_a_recipe_is_pretrained_in_each_fold_without_its_test_people(small_cohort, monkeypatch):
    seen, run = [], Pretraining.run

    def watched(self, *arguments, **keywords):
        recordings = self.tiles.recordings(np.arange(len(self.tiles)))
        seen.append({name.split("_")[1] for name in recordings})
        return run(self, *arguments, **keywords)

    monkeypatch.setattr(Pretraining, "run", watched)
    results = evenband.evaluate(small_cohort, "fame-tiny", folds=2, **QUICK)
    assert seen == [set(fold["train"]) for fold in results["folds"]]


@pytest.fixture(scope="module")
def checkpoint(small_cohort, tmp_path_factory):
    """Pretrained without the people 05 and 06."""
    out = tmp_path_factory.mktemp("checkpoint")
    return evenband.pretrain(small_cohort, out=out, split={"test": [5, 6]}, **QUICK)


def test_a_checkpoint_is_scored_only_on_people_it_never_saw(small_cohort, checkpoint, tmp_path):
    clean = evenband.evaluate(small_cohort, checkpoint, split={"test": [5, 6]})
    assert not any(result["overlap"] for result in clean["results"])

    with pytest.raises(EvenbandError, match=r"1 test subject \(04\).*--allow-overlap"):
        evenband.evaluate(small_cohort, checkpoint, split={"test": [4, 5]})

    evenband.evaluate(small_cohort, checkpoint, out=tmp_path, allow_overlap=True)
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert [result["model"] for result in results if result["overlap"]] == [str(checkpoint)]
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert table["overlap"].tolist() == (table["model"] == str(checkpoint)).tolist()


def test_renaming_and_moving_the_files_does_not_hide_an_overlap(small_cohort, checkpoint, tmp_path):
    for path in small_cohort.parent.glob("*.edf"):
        shutil.copy(path, tmp_path / path.name.replace("simulated_0", "person7"))
    with pytest.raises(EvenbandError, match="4 test subjects"):
        evenband.evaluate(tmp_path, checkpoint, pattern="person{subject}_{label}.edf")


def test_the_same_numbers_in_another_study_are_not_refused_but_unknown(checkpoint, tmp_path):
    other = evenband.simulate(tmp_path, subjects=3, minutes=0.5, channels=6, seed=1)
    assert evenband.evaluate(other, checkpoint)["results"][0]["overlap"] == "unknown"


def test_a_checkpoint_holds_no_name_or_path(small_cohort, checkpoint):
    for path in filter(lambda path: path.is_file(), checkpoint.rglob("*")):
        assert b"simulated_0" not in path.read_bytes()
        assert bytes(small_cohort.parent) not in path.read_bytes()
