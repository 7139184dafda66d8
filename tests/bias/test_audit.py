import json

import numpy as np
import pytest
import torch
from data.eeg_files import noise, write_edf, write_edfs

import evenband
from evenband import EvenbandError, Wrapped
from evenband.bias.sample import draw_sample
from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.data.splits import SUBSETS, make_folds
from evenband.experiment import auditing
from evenband.report.audit import comparison, sections
from evenband.report.page import Section, render
from evenband.results.audit import Audit, Entry

SMALL = {"encoder": {"width": 16, "layers": 2, "heads": 2}}


def groups(sample, column):
    return [set(sample.windows.table[column].iloc[sample.rows(part)]) for part in SUBSETS]


def test_nobody_is_on_two_sides_and_the_held_out_are_evaluates_first_fold(cohort):
    corpus = open_corpus(cohort)
    sample = draw_sample(corpus, 40)
    train, validation, test = groups(sample, "subject")
    assert len(sample.windows) == 40
    assert len(train | validation | test) == len(train) + len(validation) + len(test)
    assert test == set(make_folds(labelled_windows(corpus).table, corpus.task)[0].test)


def test_a_listed_test_group_is_the_one_held_out(cohort):
    sample = draw_sample(open_corpus(cohort, split={"test": ["02", "05"]}), 100)
    assert groups(sample, "subject")[2] == {"02", "05"}


def test_without_subjects_recordings_are_held_out_and_copies_count_once(tmp_path):
    write_edfs(tmp_path, *(f"{name}.edf" for name in "abcde"))
    write_edf(tmp_path / "copy of a.edf", 0)
    sample = draw_sample(open_corpus(tmp_path), 100)
    assert sum(map(len, groups(sample, "recording"))) == 5
    assert "Subjects are not known" in sample.remarks[0]


def test_one_recording_is_split_in_time(tmp_path):
    sample = draw_sample(open_corpus(write_edf(tmp_path / "a.edf", noise(0, 60)), window=2), 100)
    train, validation, test = (sample.windows.places[sample.rows(part), 1] for part in SUBSETS)
    assert train.max() + 400 <= validation.min() <= validation.max() <= test.min() - 400
    assert sample.describe().unit == "time block"


def test_short_recordings_shorten_the_window(tmp_path):
    for seed in range(12):
        write_edf(tmp_path / f"{seed}.edf", noise(seed, 2))
    assert draw_sample(open_corpus(tmp_path), 100).windows.n_times == 400


def test_too_little_data_is_refused(tmp_path):
    with pytest.raises(EvenbandError, match="3 windows of 4 s"):
        evenband.audit(write_edf(tmp_path / "a.edf", 0), "bandpower")


def test_bands_above_the_datas_bandwidth_are_out_of_band(cohort, quick):
    (entry,) = evenband.audit(cohort, "spectrum", band=(0.5, 30), config=quick)["encoders"]
    assert entry["out_of_band"] == [32.5, 37.5, 42.5]
    assert entry["power"]["b_low"] is None
    assert entry["power"]["recovered_mean"] > 0.5


def test_the_same_function_resumes_and_another_is_refused(cohort, quick, tmp_path, monkeypatch):
    first = evenband.audit(cohort, lambda x: x.var(-1), out=tmp_path, config=quick)
    assert first == json.loads((tmp_path / "audit.json").read_text())
    with pytest.raises(EvenbandError, match="holds other results"):
        evenband.audit(cohort, lambda x: x.std(-1), out=tmp_path, config=quick)
    monkeypatch.setattr(auditing, "audit_encoder", None)
    assert evenband.audit(cohort, lambda x: x.var(-1), out=tmp_path, config=quick) == first


def test_a_seed_repeats_and_the_pooled_readout_can_be_asked_for(cohort, quick):
    model = Wrapped(lambda x: x.std(-1) + torch.randn(x.shape[:2]), per_channel=True)
    config = {"audit": quick["audit"] | {"readout": "pooled"}}
    first, second = (evenband.audit(cohort, model, config=config)["encoders"] for _ in range(2))
    assert first == second
    assert first[0]["readout"] == "pooled"


def test_a_checkpoint_is_swept_and_marked_beside_its_twin(cohort, quick, tmp_path):
    run = evenband.pretrain(cohort, out=tmp_path / "run", steps=4, save_every=2, config=SMALL)
    out = tmp_path / "audit"
    found = evenband.audit(cohort, run, out=out, layers="all", checkpoints=True, config=quick)
    points = [(e["role"], e["step"], e["layer"], e["overlap"]) for e in found["encoders"]]
    assert points == [
        *(("encoder", step, layer, True) for step in (2, 4) for layer in (1, 2)),
        *(("twin", None, layer, False) for layer in (1, 2)),
    ]
    assert len({tuple(entry["wasserstein"]) for entry in found["encoders"]}) == 6
    assert "holds out" in sections(Audit(**found))[0].warnings[0]
    assert "layer by layer" in (out / "report.html").read_text(encoding="utf-8")


def test_recipes_are_pretrained_without_the_held_out_and_compared(cohort, quick):
    config = quick | {"encoder": {"width": 16}}
    found = evenband.audit(cohort, ["fame-mlp", "mae-mlp"], steps=10, config=config)
    fame, twin, mae, _ = entries = found["encoders"]
    assert not any(entry["overlap"] for entry in entries)
    assert (twin["name"], twin["pretraining"]) == ("random:fame-mlp", None)
    for entry in (fame, mae):
        curves = entry["pretraining"]["curves"]
        assert curves["steps"] == [1, 10]
        assert np.array(list(curves["relative_loss"].values()))[:, 0].tolist() == [1] * 9

    two_seeds = [Entry(**entry | {"name": f"<i>{entry['name']}"}) for entry in [fame, mae] * 2]
    page = render("", "", [Section("", comparison(two_seeds))])
    assert "What pretraining learned" in page
    assert "± 0" in page
    assert "<i>" not in page
