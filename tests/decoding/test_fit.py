import json
import shutil

import pandas as pd
import pytest
import torch
from decoding.flicker import CHANNELS, LABELS, PEOPLE, SMALL, TASK, write

import evenband
from evenband import EvenbandError
from evenband.decoding.decoder import Decoder
from evenband.storage import read_json


def test_the_score_is_that_of_evaluate(study, checkpoint, decoder):
    keys = {"allow_overlap": True, "precision": "fp32", "lookahead": False}
    expected = evenband.evaluate(study, checkpoint, **keys, **TASK)
    stored = read_json(decoder / "results.json")
    for ours, theirs in zip(stored["results"], expected["results"], strict=True):
        for key in ("balanced_accuracy", "auroc", "ci", "overlap"):
            assert ours[key] == pytest.approx(theirs[key])
    score = evenband.load(decoder).score
    assert score["balanced_accuracy"] == stored["results"][0]["balanced_accuracy"]
    assert score["overlap"]


def test_the_folder_names_no_person_file_or_path(study, checkpoint, decoder):
    files = [path for path in decoder.rglob("*") if path.is_file()]
    assert {"decoder.json", "model.safetensors", "predictions.csv"} <= {p.name for p in files}
    hashed_names = read_json(checkpoint / "config.json")["trained_on"][0]["subjects"]
    for path in files:
        is_table = path.suffix == ".parquet"
        content = pd.read_parquet(path).to_csv().encode() if is_table else path.read_bytes()
        for secret in (*PEOPLE, study.name, str(checkpoint.parent), *hashed_names):
            assert secret.encode() not in content, (path.name, secret)
    rows = pd.read_csv(decoder / "predictions.csv")
    for number, fold in enumerate(read_json(decoder / "results.json")["folds"]):
        assert set(rows["subject"][rows["fold"] == number]) == set(fold["test"])


def test_a_recipe_gives_a_decoder_that_stands_alone(study, tmp_path, monkeypatch):
    listed = TASK | {"split": {"test": ["Okafor"]}}
    monkeypatch.setenv("EVENBAND_CACHE", str(tmp_path / "cache"))
    results = evenband.fit(study, "fame-tiny", out=tmp_path / "a", steps=2, config=SMALL, **listed)
    assert not results["results"][0]["overlap"]
    assert "Okafor" not in json.dumps(results)
    shutil.rmtree(tmp_path / "cache")
    moved = shutil.move(tmp_path / "a", tmp_path / "b")
    assert list(evenband.predict(write(tmp_path / "new.edf", 9), moved)["label"]) == LABELS


def test_a_fine_tuned_decoder_is_stored_with_its_own_encoder(study, checkpoint, tmp_path):
    config = {"finetune": {"epochs": 1}}
    evenband.fit(study, checkpoint, out=tmp_path, mode="finetune", config=config, **TASK)
    tuned, before = evenband.load(tmp_path), evenband.load(checkpoint)
    assert tuned.score["mode"] == "finetune"
    assert not torch.equal(tuned.encoder.time_table, before.time_table)


def test_the_same_call_resumes_and_another_is_refused(study, checkpoint, decoder):
    written = (decoder / "model.safetensors").stat().st_mtime_ns
    again = evenband.fit(study, checkpoint, out=decoder, precision="fp32", **TASK)
    assert again == read_json(decoder / "results.json")
    with pytest.raises(EvenbandError, match="--overwrite"):
        evenband.fit(study, "spectrum", out=decoder, **TASK)
    assert (decoder / "model.safetensors").stat().st_mtime_ns == written


def test_what_cannot_be_stored_is_refused(study, checkpoint, tmp_path):
    with pytest.raises(EvenbandError, match="Python code"):
        evenband.fit(study, lambda x: x.std(-1), out=tmp_path, **TASK)
    with pytest.raises(EvenbandError, match="input of this command"):
        evenband.fit(study, checkpoint, out=checkpoint, overwrite=True, **TASK)
    assert (checkpoint / "model.safetensors").exists()


def test_a_decoders_encoder_is_not_scored_on_its_training_data(study, decoder):
    with pytest.raises(EvenbandError, match="pretrained on"):
        evenband.evaluate(study, evenband.load(decoder).encoder, **TASK)


def test_load_gives_an_encoder_or_a_decoder(checkpoint, decoder):
    signal, state = 10 * torch.ones(3, 8, 400).cumsum(-1).sin(), torch.get_rng_state()
    loaded = evenband.load(decoder)
    assert torch.equal(state, torch.get_rng_state())
    assert isinstance(loaded, Decoder)
    assert loaded.classes == ["slow", "fast"]
    assert torch.allclose(loaded(signal, CHANNELS).sum(1), torch.ones(3))
    first, second = (evenband.load(checkpoint, layer=n)(signal, CHANNELS) for n in (None, 2))
    assert first.shape == second.shape == (3, 16, 16)
    assert not torch.allclose(first, second)
    with pytest.raises(EvenbandError, match="no weights ship"):
        evenband.load("fame-tiny")
    with pytest.raises(EvenbandError, match="400 samples"):
        loaded(signal[..., :200], CHANNELS)


def test_a_damaged_decoder_is_refused(decoder, tmp_path):
    damaged = shutil.copytree(decoder, tmp_path / "damaged")
    description = read_json(damaged / "decoder.json")
    del description["classes"]
    (damaged / "decoder.json").write_text(json.dumps(description))
    with pytest.raises(EvenbandError, match="classes"):
        evenband.load(damaged)
