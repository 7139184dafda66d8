"""Outside models through the commands that a user runs."""

import pickle
import shutil
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from outside.networks import CAP, SMALL, encoder, microvolts, models, watching

import evenband
from evenband.data.windows import Windows
from evenband.errors import EvenbandError
from evenband.models.channels import standard_montage
from evenband.models.registry import build_encoder

CONFIG = {"finetune": {"steps": 2, "batch_size": 4}}
BRIEFLY = {"window": 2, "stride": 6, "precision": "fp32"}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return evenband.simulate(tmp_path_factory.mktemp("cohort"), subjects=4, minutes=1, channels=18)


@pytest.mark.parametrize("name", SMALL)
def test_its_description_and_its_tensors_rebuild_it(saved, name):
    adapter, signal = encoder(saved[name]).at_layer(1), microvolts()
    rebuilt = build_encoder(adapter.description()).eval()
    rebuilt.load_state_dict(adapter.state_dict())
    for copy in (rebuilt, pickle.loads(pickle.dumps(adapter))):
        assert torch.equal(copy(signal, CAP), adapter(signal, CAP))


@pytest.mark.parametrize("mode", ["probe", "lora", "finetune"])
def test_evaluate_scores_each_model_and_its_twin(saved, cohort, mode):
    found = evenband.evaluate(
        cohort, list(saved.values()), mode=mode, config=CONFIG, folds=2, **BRIEFLY
    )
    results = {result["model"]: result for result in found["results"]}
    for name in saved.values():
        trained, twin = results[name], results[f"random:{name}"]
        assert trained["mode"] == twin["mode"] == mode
        assert "overlap with this data was not checked" in trained["remarks"][0]
        assert "untrained" in twin["remarks"][0]
    assert "PhysioNet's motor imagery" in results[saved["EEGPT"]]["remarks"][0]


@pytest.mark.parametrize("name", SMALL)
def test_gradients_reach_every_layer_of_a_copy(saved, name):
    original = encoder(saved[name])
    adapter = original.for_finetuning().train()
    tokens = adapter(microvolts(), CAP)
    (tokens * torch.randn_like(tokens)).sum().backward()
    for block in adapter.network.get_submodule(adapter.blocks):
        assert any(p.grad is not None and p.grad.any() for p in block.parameters())
    assert all(parameter.grad is None for parameter in original.parameters())


def test_a_decoder_needs_neither_the_weights_nor_reves_table(saved, cohort, tmp_path, monkeypatch):
    weights = shutil.copytree(saved["REVE"].split(":", 2)[2], tmp_path / "weights")
    evenband.fit(
        cohort, f"braindecode:REVE:{weights}", out=tmp_path / "decoder", folds=2, **BRIEFLY
    )
    before = evenband.load(saved["REVE"])(microvolts(), CAP)
    shutil.rmtree(weights)
    monkeypatch.setattr(models().reve, "RevePositionBank", None)
    assert torch.equal(evenband.load(tmp_path / "decoder").encoder(microvolts(), CAP), before)
    rows = evenband.predict(cohort, tmp_path / "decoder")
    assert set(rows["prediction"]) == set(rows["label"])
    assert str(weights) not in (tmp_path / "decoder" / "decoder.json").read_text()


def test_embed_gives_the_mean_token(saved, cohort):
    rows = evenband.embed(cohort, saved["LUNA"], config=CONFIG, **BRIEFLY)
    windows = evenband.load_windows(cohort, window=2, stride=6)
    whole_cap = windows.present.all(1)
    with torch.no_grad():
        tokens = encoder(saved["LUNA"])(torch.from_numpy(windows.X[whole_cap]), windows.ch_names)
    assert_allclose(np.stack(rows["embedding"][whole_cap]), tokens.mean(1), atol=1e-4)


def test_audit_reads_tokens_where_their_place_is_known(saved, cohort):
    quick = {"windows": 40, "tokens": 400, "steps": 0, "similarity_windows": 8}
    found = evenband.audit(cohort, list(saved.values()), config=CONFIG | {"audit": quick}, window=2)
    readouts = {entry["name"]: entry["readout"] for entry in found["encoders"]}
    for name, model in saved.items():
        expected = "pooled" if name == "BIOT" else "tokens"
        assert readouts[model] == readouts[f"random:{model}"] == expected


def alpha_or_not(n_windows, seed):
    """Half of the windows have a 10 Hz rhythm in one channel."""
    rng, labels = np.random.default_rng(seed), np.arange(n_windows) % 2
    signal = rng.normal(0, 10, (n_windows, 3, 200))
    phases = rng.uniform(0, 2 * np.pi, (n_windows, 1))
    signal[:, 0] += 30 * labels[:, None] * np.sin(2 * np.pi * np.arange(200) / 20 + phases)
    return signal, labels


@pytest.mark.parametrize(("name", "options"), [("EEGNet", {}), ("EEGConformer", {"num_layers": 1})])
def test_a_supervised_network_learns_from_scratch(name, options):
    config = {"encoder": {"options": options}, "finetune": {"epochs": 12, "batch_size": 16}}
    classifier = evenband.EEGClassifier(
        f"braindecode:{name}", ch_names=["C3", "Cz", "C4"], sfreq=200, config=config
    )
    classifier.fit(*alpha_or_not(80, 0))
    assert pickle.loads(pickle.dumps(classifier)).score(*alpha_or_not(40, 1)) > 0.9


@pytest.mark.parametrize("name", ["EEGNet", "EEGConformer"])
def test_a_supervised_network_is_braindecodes_up_to_its_last_layer(name):
    signal, ch_names = microvolts(3), ("C3", "C4", "Cz")
    windows = Windows.from_array(signal.numpy(), standard_montage(ch_names))
    adapter = encoder(f"braindecode:{name}").fit(windows).eval()
    with watching(adapter) as seen:
        tokens = adapter(signal, ch_names)
    with warnings.catch_warnings(action="ignore"):
        reference = getattr(models(), name)(n_chans=3, n_outputs=2, n_times=seen["signal"].shape[2])
    reference.final_layer = torch.nn.Flatten()
    tensors = adapter.state_dict().values()
    reference.load_state_dict(dict(zip(reference.state_dict(), tensors, strict=True)))
    torch.testing.assert_close(tokens[:, 0], reference.eval()(torch.tensor(seen["signal"])))


def test_eegnet_is_built_for_the_training_windows():
    unfitted, signal = encoder("braindecode:EEGNet"), microvolts(3)
    with pytest.raises(EvenbandError, match="until it is trained on labels"):
        unfitted(signal, CAP[:3])
    eegnet = unfitted.fit(Windows.from_array(signal.numpy(), standard_montage(tuple(CAP[:3]))))
    assert eegnet.contract.channels == ("F7", "Fp1", "Fp2")
    assert eegnet.contract.scale == pytest.approx(20, rel=0.05)
    assert (eegnet.network.n_times, eegnet.contract.sfreq) == (256, 128)
    assert "F7" in eegnet.remarks(standard_montage(("Fp1", "Fp2")))[0]
    with pytest.raises(EvenbandError, match="takes no weights"):
        encoder("braindecode:EEGNet:somewhere")
