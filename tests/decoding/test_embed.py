import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from decoding.flicker import CHANNELS, LABELS, TASK, write

import evenband
from evenband import EvenbandError
from evenband.decoding import embeddings
from evenband.training import inference


@pytest.mark.parametrize("layer", [None, 2])
def test_embeddings_are_the_mean_of_the_encoders_tokens(study, checkpoint, layer):
    rows = evenband.embed(study, checkpoint, layer=layer, precision="fp32", **TASK)
    windows = evenband.load_windows(study, **TASK)
    with torch.no_grad():
        tokens = evenband.load(checkpoint, layer=layer)(torch.tensor(windows.X), windows.ch_names)
    assert np.allclose(np.stack(rows["embedding"]), tokens.mean(1), atol=1e-5)
    columns = ["recording", "subject", "onset", "label"]
    assert rows[columns].equals(windows.table[columns])


@pytest.mark.parametrize("chunk_values", [2**19, 2**15])
def test_bf16_stays_close_to_fp32(study, checkpoint, monkeypatch, chunk_values):
    monkeypatch.setattr(inference, "_CPU_CHUNK_VALUES", chunk_values)  # one chunk, or several
    exact, quick = (
        torch.tensor(np.stack(evenband.embed(study, checkpoint, precision=p)["embedding"]))
        for p in ("fp32", "bf16")
    )
    assert 0 < (exact - quick).abs().max() < 0.02
    assert torch.cosine_similarity(exact, quick).min() > 0.999


def test_files_keep_the_order_of_recordings_with_different_caps(tmp_path, monkeypatch):
    for seed, name in enumerate("abc"):
        write(tmp_path / "eeg" / f"{name}.edf", seed, CHANNELS[: 3 if name == "b" else 4])
    keys = TASK | {"pattern": None, "pooling": "time"}
    alone = evenband.embed(tmp_path / "eeg" / "c.edf", "bandpower", **keys)
    monkeypatch.setattr(embeddings, "_MOST_BLOCK_ROWS", 5)
    for name in ("x.parquet", "x.npz"):
        evenband.embed(tmp_path / "eeg", "bandpower", out=tmp_path / name, **keys)
    table = pd.read_parquet(tmp_path / "x.parquet")
    with np.load(tmp_path / "x.npz", allow_pickle=False) as stored:
        arrays = dict(stored)
    assert np.array_equal(arrays["embedding"], np.stack(table["embedding"]), equal_nan=True)
    assert np.allclose(arrays["embedding"][16:], np.stack(alone["embedding"]), atol=1e-5)
    for written in (table, arrays):
        assert list(written["recording"]) == [f"{name}.edf" for name in "abc" for _ in LABELS]
        assert list(written["label"]) == 3 * LABELS
    assert set(arrays["subject"]) == {""}
    channels = json.loads(arrays["about"].item())["channels"]
    absent = np.isnan(arrays["embedding"][8]).reshape(len(channels), -1).all(1)
    assert np.array(channels)[absent].tolist() == ["Cz"]


def test_memory_does_not_hold_the_whole_result(study, tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "_BLOCK_VALUES", 2**16)
    keys = {"window": 1, "stride": 0.1, "pooling": "flatten"}
    evenband.load_windows(study)
    tracemalloc.start()
    out = evenband.embed(study, lambda x: x.repeat(1, 1, 4), out=tmp_path / "x.npz", **keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.stat().st_size / 4


def test_a_decoder_lends_its_encoder_and_preprocessing(study, averaged):
    lent = evenband.embed(study, averaged)
    spelled_out = evenband.embed(
        study, "spectrum", reference="average", band=(2, 40), lookahead=False, **TASK
    )
    assert np.allclose(np.stack(lent["embedding"]), np.stack(spelled_out["embedding"]), atol=1e-3)


def test_mistakes_leave_no_file(study, tmp_path):
    for model, keys, message in [
        ("riemann", {}, "has to be fitted"),
        ("spectrum", {"pooling": "max"}, "mean, time or flatten"),
        ("spectrum", {"layer": 2}, "no layers"),
    ]:
        with pytest.raises(EvenbandError, match=message):
            evenband.embed(study, model, out=tmp_path / "x.npz", **keys)
    assert not list(tmp_path.iterdir())


def test_int8_gives_nearly_the_vectors_of_fp32_and_trains_nothing(small_cohort):
    exact, fast = (
        np.stack(evenband.embed(small_cohort, "random:fame-tiny", precision=each)["embedding"])
        for each in ("fp32", "int8")
    )
    assert not np.array_equal(exact, fast)
    assert np.linalg.norm(fast - exact) < 0.05 * np.linalg.norm(exact - exact.mean(0))
    with pytest.raises(evenband.EvenbandError, match="only runs a frozen model"):
        evenband.embed(small_cohort, "fame-tiny", precision="int8")
