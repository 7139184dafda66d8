import json

import numpy as np
import pytest
import torch
from decoding.flicker import CHANNELS, TASK

import evenband
from evenband import EvenbandError
from evenband.models.fame import FameEncoder

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


def opened(path):
    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(text) for key, text in metadata.items()}


@pytest.mark.parametrize(("name", "keys"), [("decoder", {}), ("averaged", {"band": (2, 40)})])
def test_a_decoder_agrees_with_predict(study, tmp_path, request, name, keys):
    decoder = request.getfixturevalue(name)
    out = evenband.export(decoder, out=tmp_path / "decoder.onnx")
    session, metadata = opened(out)
    w = evenband.load_windows(study, **TASK, **keys)
    assert metadata["ch_names"] == w.ch_names
    assert metadata["preprocessing"]["band"] == list(keys.get("band", (0.3, 75)))
    rows = evenband.predict(study, decoder, precision="fp32")
    expected = rows[[f"p_{name}" for name in metadata["classes"]]]
    for count in (1, len(w)):
        (found,) = session.run(["probabilities"], {"signal": w.X[:count]})
        assert np.allclose(found, expected[:count], atol=1e-4)
    assert b".py" not in out.read_bytes()


def test_a_stack_of_every_default_member_agrees_without_a_channel(stacked, study, tmp_path):
    names = list(CHANNELS[:-1])
    session, _ = opened(evenband.export(stacked, out=tmp_path / "auto.onnx", ch_names=names))
    signal = evenband.load_windows(study, **TASK, pick=names).X
    expected = evenband.load(stacked)(torch.from_numpy(signal), names).detach()
    assert np.allclose(session.run(None, {"signal": signal})[0], expected, atol=1e-4)


@pytest.mark.parametrize("recipe", [None, "random:brainpro-tiny"])
def test_an_encoder_takes_the_channels_and_window_asked_for(checkpoint, tmp_path, recipe):
    model, names = recipe or checkpoint, ["Cz", "T3", "O1"]
    out = evenband.export(model, out=tmp_path / "x.onnx", ch_names=names, window=2.5)
    session, metadata = opened(out)
    assert metadata["ch_names"] == ["Cz", "T7", "O1"]
    signal = np.random.default_rng(0).normal(0, 20, (5, 3, 500)).astype(np.float32)
    expected = evenband.load(model)(torch.tensor(signal), names).detach()
    assert np.allclose(session.run(["tokens"], {"signal": signal})[0], expected, atol=1e-4)


def test_a_graph_that_disagrees_with_torch_is_not_kept(checkpoint, tmp_path, monkeypatch):
    def encode(self, signal, montage):
        return signal[..., None] + torch.compiler.is_exporting()

    monkeypatch.setattr(FameEncoder, "encode", encode)
    with pytest.raises(EvenbandError, match="differs from torch"):
        evenband.export(checkpoint, out=tmp_path / "x.onnx")
    assert not list(tmp_path.iterdir())


def test_refusals_say_why(decoder, tmp_path):
    for model, keys, message in [
        ("riemann", {}, "has to be fitted"),
        ("spectrum", {}, "--channels"),
        (decoder, {"window": 3}, "windows of 2 s"),
        (decoder, {"ch_names": CHANNELS[:2]}, "lacks 6"),
        (decoder, {"ch_names": [*CHANNELS, "cz"]}, "twice"),
    ]:
        with pytest.raises(EvenbandError, match=message):
            evenband.export(model, out=tmp_path / "x.onnx", **keys)
