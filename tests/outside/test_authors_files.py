"""The files that the authors distribute, rebuilt here in their layout around random weights."""

import argparse
import collections
import shutil

import numpy as np
import pytest
import torch
from outside.networks import CAP, SMALL, encoder, microvolts, network

from evenband.errors import EvenbandError


def body(reference):
    return {k: t for k, t in reference.state_dict().items() if not k.startswith("final_layer")}


def assert_loads_as(reference, path, n_times=400):
    name = type(reference).__name__
    options = {k: v for k, v in SMALL[name].items() if k not in ("n_times", "n_chans", "sfreq")}
    loaded = encoder(f"braindecode:{name}:{path}", {"options": options})
    signal = microvolts(n_times=n_times)
    assert torch.equal(loaded(signal, CAP), encoder(reference)(signal, CAP))


def test_biots_bare_encoder(tmp_path):
    reference = network("BIOT", n_chans=18)
    torch.save(reference.encoder.state_dict() | {"index": torch.arange(18)}, tmp_path / "EEG.ckpt")
    assert_loads_as(reference, tmp_path / "EEG.ckpt")


def test_labrams_student_with_all_sixteen_seconds(tmp_path):
    reference, state = network("Labram", n_times=3200), {}
    for name, tensor in body(reference).items():
        for ours, theirs in [
            ("position_embedding", "pos_embed"),
            ("temporal_embedding", "time_embed"),
            ("temporal_conv.", ""),
            ("mlp.0", "mlp.fc1"),
            ("mlp.2", "mlp.fc2"),
        ]:
            name = name.replace(ours, theirs)
        state[f"student.{name}"] = tensor[:, :16] if name == "time_embed" else tensor
    heads = ["student.mask_token", "student.lm_head.bias", "lm_head.bias", "projection_head.0.bias"]
    run = {
        "model": state | dict.fromkeys(heads, torch.ones(1)),
        "optimizer": {"param_groups": [{"lr": np.float64(1e-5)}]},
        "args": argparse.Namespace(model="labram_base"),
    }
    torch.save(run, tmp_path / "labram-base.pth")
    assert_loads_as(reference, tmp_path / "labram-base.pth", n_times=3200)


def test_eegpts_target_encoder_among_the_rest_of_its_training_run(tmp_path):
    reference = network("EEGPT")
    state = {f"target_encoder.{k}": t for k, t in reference.target_encoder.state_dict().items()}
    for part in ("encoder", "predictor", "reconstructor"):
        state[f"{part}.norm.weight"] = torch.zeros(16)
    optimizer = torch.optim.AdamW(reference.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, 10)
    rest = {
        "lr_schedulers": [{"anneal_func": schedule.get_lr}],
        "seen": collections.defaultdict(int, a=1),
    }
    torch.save({"state_dict": state, **rest}, tmp_path / "eegpt.ckpt")
    assert_loads_as(reference, tmp_path / "eegpt.ckpt")


def test_bendrs_two_files(tmp_path):
    reference, context = network("BENDR"), {"mask_replacement": torch.zeros(16)}
    for name, tensor in reference.contextualizer.state_dict().items():
        for ours, theirs in [
            ("parametrizations.weight.original0", "weight_g"),
            ("parametrizations.weight.original1", "weight_v"),
            ("input_conditioning.3", "input_conditioning.4"),
        ]:
            name = name.replace(ours, theirs)
        context[name] = tensor[..., None] if name == "input_conditioning.4.weight" else tensor
    torch.save(context, tmp_path / "contextualizer.pt")
    torch.save(reference.encoder.state_dict(), tmp_path / "encoder.pt")
    assert_loads_as(reference, tmp_path)
    torch.save(context, tmp_path / "contextualizer.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(EvenbandError, match=r"before torch 1\.6.*save it again"):
        assert_loads_as(reference, tmp_path)


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_runs_from_a_checkpoint(tmp_path, zipped):
    path, copy = tmp_path / "luna.ckpt", tmp_path / "copy"

    class Copies:
        def __reduce__(self):
            return shutil.copy, (str(path), str(copy))

    run = {"state_dict": network("LUNA").state_dict(), "callback": Copies()}
    torch.save(run, path, _use_new_zipfile_serialization=zipped)
    if zipped:
        assert_loads_as(network("LUNA"), path)
    else:
        with pytest.raises(EvenbandError, match=r"holds more than tensors|without running code"):
            encoder(f"braindecode:LUNA:{path}")
    assert not copy.exists()
