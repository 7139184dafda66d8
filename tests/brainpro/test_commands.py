"""BrainPro through the public functions, on simulated people."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

import evenband
from evenband.errors import EvenbandError
from evenband.experiment.branches import identity_probes


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """Three cohorts: one of affect with a test group, and two of no special process."""
    extras = ['process = "affect"\nsplit = "holdout"\n', "", ""]
    paths = []
    for seed, extra in enumerate(extras, 1):
        folder = tmp_path_factory.mktemp("cohort")
        path = evenband.simulate(folder, subjects=4, minutes=0.5, channels=4 + seed, seed=seed)
        assert not {"process", "split"} & tomllib.loads(path.read_text()).keys()
        path.write_text(extra + path.read_text())
        paths.append(path)
    return paths


@pytest.fixture(scope="module")
def checkpoint(tasks, tmp_path_factory):
    out = tmp_path_factory.mktemp("brainpro")
    return evenband.pretrain(*tasks, model="brainpro-tiny", out=out, steps=12, window=1)


def test_pretraining_lowers_the_loss(checkpoint):
    losses = pd.read_json(checkpoint / "metrics.jsonl", lines=True)["held_out/loss"].dropna()
    assert losses.iloc[-1] < 0.9 * losses.iloc[0]


def test_the_report_describes_the_branches(checkpoint):
    found = json.loads((checkpoint / "branches.json").read_text())
    counts = [dataset["n_windows"] for dataset in found["datasets"]]
    shares = {branch["name"]: branch["share"] for branch in found["branches"]}
    affect = counts[0] / sum(counts)
    assert shares == pytest.approx({"shared": 1, "affect": affect, "motor": 0, "other": 1 - affect})
    assert counts[0] < counts[1]  # its test person is left out
    assert [(p["target"], p.get("left_out")) for p in found["probes"]] == [
        ("process", None),
        ("dataset", None),
        ("process", "dataset 2"),
        ("process", "dataset 3"),
    ]
    assert list(found["probes"][0]["scores"]) == ["shared", "affect", "other", "untrained"]
    assert "refused downstream: motor" in (checkpoint / "report.html").read_text("utf-8")


def test_probes_tell_process_features_from_dataset_features():
    dataset = np.repeat([0, 1, 2, 3], 60)
    process = np.array(["affect", "affect", "motor", "motor"])[dataset]
    table = pd.DataFrame({"dataset": dataset.astype(str), "process": process, "unit": "subject"})
    table["fold"] = np.arange(240) % 3
    noise = np.random.default_rng(0).normal(0, 0.1, (240, 4))
    features = {
        "process": noise + (process == "motor")[:, None],
        # Along one line, where a dataset's nearest neighbour is of the other process.
        "dataset": noise + np.array([0, 10, 1, 11])[dataset, None],
    }
    probes = identity_probes(features, table)
    within = [probe["scores"] for probe in probes if probe["target"] == "dataset"]
    assert all(scores["dataset"] == 1 and scores["process"] < 0.7 for scores in within)
    unseen = pd.DataFrame([probe["scores"] for probe in probes if "left_out" in probe]).mean()
    assert unseen["process"] == 1
    assert unseen["dataset"] <= 0.5


@pytest.mark.parametrize("mode", ["probe", "finetune"])
def test_a_checkpoint_is_scored_on_its_test_group_with_the_tasks_branch(tasks, checkpoint, mode):
    config = {"finetune": {"steps": 2}}
    results = evenband.evaluate(tasks[0], checkpoint, mode=mode, config=config, window=1)["results"]
    # The other two cohorts number their people alike, so the checkpoint is not known to be clean.
    assert [result["overlap"] for result in results[:2]] == ["unknown", False]
    for result in results[:2]:  # the checkpoint and its twin
        assert result["mode"] == mode
        assert "BrainPro's branches in use: shared, affect." in result["remarks"]


def test_a_task_of_an_untrained_process_is_refused(tasks, checkpoint):
    with pytest.raises(EvenbandError, match="motor branch saw no data"):
        evenband.evaluate(tasks[0], checkpoint, process="motor")


def test_data_with_no_placeable_channel_points_to_montage(tasks, tmp_path):
    names = evenband.load_windows(tasks[1]).ch_names
    rename = {name: f"E{number}" for number, name in enumerate(names, 1)}
    with pytest.raises(EvenbandError, match=r"cannot place.*`montage`"):
        evenband.pretrain(tasks[1], model="brainpro-tiny", out=tmp_path, steps=1, rename=rename)


def test_a_task_window_may_outlast_the_table_of_positions(small_cohort):
    rows = evenband.embed(small_cohort, "brainpro-tiny", window=15, steps=1, batch_size=2)
    assert rows["onset"][:2].tolist() == [0, 15]
