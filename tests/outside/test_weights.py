"""Weights load in full or not at all, and settings reach the model that they are for."""

import json
import subprocess
import sys
from fractions import Fraction

import pytest
import safetensors.torch
import torch
from hub_cache import cached_repository, refusing_hub
from outside.networks import CAP, SMALL, encoder, job, microvolts, network

from evenband.errors import EvenbandError
from evenband.experiment.resolving import resolve_model, resolve_models
from evenband.experiment.sources import Context
from evenband.models.channels import standard_montage
from evenband.models.outside import library

PUBLISHED = {
    "CBraMod": "braindecode/cbramod-pretrained",
    "Labram": "braindecode/labram-pretrained",
    "BIOT": "braindecode/biot-pretrained-six-datasets-18chs",
    "EEGPT": "braindecode/eegpt-pretrained",
    "BENDR": "braindecode/braindecode-bendr",
    "LUNA": "PulpBio/LUNA/LUNA_base.safetensors",
    "REVE": "brain-bzh/reve-base",
}


def holds(adapter, state):
    return all(torch.equal(t, state[name]) for name, t in adapter.network.state_dict().items())


@pytest.mark.parametrize("name", SMALL)
def test_weights_come_with_an_untrained_twin(saved, name):
    model, twin = resolve_models(saved[name], job())
    assert (model.role, twin.role, twin.name) == ("encoder", "twin", f"random:{saved[name]}")
    trained, untrained = model.source.encoder(Context(job())), twin.source.encoder(Context(job()))
    assert holds(trained, network(name).state_dict())
    assert not holds(untrained, network(name).state_dict())
    assert holds(untrained, twin.source.encoder(Context(job())).network.state_dict())
    assert untrained.settings == trained.settings


@pytest.mark.parametrize("name", SMALL)
def test_a_name_alone_finds_the_published_weights(name, reve_positions, tmp_path, monkeypatch):
    owner, repository, *file = PUBLISHED[name].split("/")
    snapshot = cached_repository(f"{owner}/{repository}", tmp_path, monkeypatch)
    reference = network(name, sfreq=250 if name in ("BENDR", "EEGPT") else 200)
    reference.save_pretrained(snapshot)
    (snapshot / "model.safetensors").rename(snapshot / (file or ["model.safetensors"])[0])
    adapter = encoder(f"braindecode:{name.lower()}")
    assert holds(adapter, reference.state_dict())
    assert adapter.contract.sfreq in (200, 256)


def test_without_published_weights_only_the_untrained_network_loads(tmp_path, monkeypatch):
    snapshot = cached_repository("braindecode/labram-pretrained", tmp_path, monkeypatch)
    (snapshot / "config.json").write_text("{}")
    with pytest.raises(EvenbandError, match=r"labram-pretrained holds no model\.safetensors"):
        encoder("braindecode:Labram")
    with pytest.raises(EvenbandError, match=r"offline.* random:braindecode:CBraMod"):
        encoder("braindecode:CBraMod")
    table = {"options": SMALL["CBraMod"]}
    assert [each.role for each in resolve_models("random:braindecode:cbramod", job(table))] == [
        "twin"
    ]
    untrained = encoder("random:braindecode:cbramod", table)
    assert "untrained" in untrained.remarks(standard_montage(("Cz",)))[0]


@pytest.mark.parametrize("save", [safetensors.torch.save_file, torch.save])
def test_a_bare_file_loads_with_lunas_published_spelling_and_head(tmp_path, save):
    state = network("LUNA", n_outputs=0).state_dict()
    path = tmp_path / ("luna.pt" if save is torch.save else "luna.safetensors")
    save({name.replace("temperature", "temparature"): t for name, t in state.items()}, path)
    assert holds(encoder(f"braindecode:LUNA:{path}"), state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {f"model.{k}": t for k, t in state.items()}, r"lacks \d+ .* holds model\."),
        (lambda state: dict(list(state.items())[1:]), r"lacks 1 tensor \(mask_token\)"),
        (lambda state: state | {"head.bias": torch.ones(1)}, "no place for 1 tensor.*`skip`"),
        (lambda state: state | {"norm.bias": torch.ones(3)}, "size mismatch for norm.bias"),
        (lambda state: state | {"norm.bias": state["norm.bias"] / 0}, "norm.bias is not finite"),
        (lambda state: {"network": state}, "more than named tensors"),
        (lambda state: state | {"object": Fraction(1)}, "more than named tensors"),
    ],
)
def test_weights_that_do_not_fit_are_refused_before_any_work(tmp_path, change, message):
    torch.save(change(network("LUNA").state_dict()), tmp_path / "luna.pt")
    with pytest.raises(EvenbandError, match=message):
        resolve_model(f"braindecode:LUNA:{tmp_path / 'luna.pt'}", job())


def test_other_weights_in_the_same_place_are_another_model(tmp_path):
    def identity(reference):
        torch.save(reference.state_dict() | {"head.bias": torch.ones(1)}, tmp_path / "luna.pt")
        skipping = job({"skip": ["head."]})
        return resolve_model(f"braindecode:LUNA:{tmp_path / 'luna.pt'}", skipping).identity()

    changed = network("LUNA")
    changed.norm.bias.data[0] += 1e-3
    assert identity(network("LUNA")) == identity(network("LUNA")) != identity(changed)


def test_a_saved_configuration_imports_nothing(tmp_path, monkeypatch):
    network("CBraMod").save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"activation": "planted.Layer"}))
    (tmp_path / "planted.py").write_text("from torch.nn import GELU as Layer")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(EvenbandError, match="cannot build CBraMod"):
        encoder(f"braindecode:CBraMod:{tmp_path}")
    assert "planted" not in sys.modules


def test_weights_by_their_name_on_the_hub(tmp_path, monkeypatch):
    snapshot = cached_repository("lab/luna", tmp_path, monkeypatch)
    network("LUNA").save_pretrained(snapshot)
    deep = network("LUNA", depth=3).state_dict()
    safetensors.torch.save_file(deep, snapshot / "deep.safetensors")
    assert holds(encoder("braindecode:LUNA:lab/luna"), network("LUNA").state_dict())
    assert holds(encoder("braindecode:LUNA:lab/luna/deep.safetensors@main"), deep)
    with pytest.raises(EvenbandError, match=r"lab/other could not be downloaded.* offline"):
        encoder("braindecode:LUNA:lab/other")


@pytest.mark.parametrize("source", ["", "gone", "./a/b", "here/gone", "lab/gone.pt"])
def test_a_mistyped_path_is_not_looked_up_on_the_hub(tmp_path, monkeypatch, source):
    cached_repository("lab/luna", tmp_path, monkeypatch)
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EvenbandError, match=r"do not exist|holds no model\.safetensors"):
        encoder(f"braindecode:LUNA:{source}")


def test_a_saved_rate_that_disagrees_must_be_settled():
    reference = network("CBraMod", sfreq=250)
    with pytest.raises(EvenbandError, match=r"(?s)saved for 250 Hz, not its 200 Hz.*\nsfreq = "):
        encoder(reference)
    assert encoder(reference, {"sfreq": 250}).layout == (True, 160)


def test_each_model_of_a_command_is_addressed_by_class_or_in_full(saved):
    other = saved["LUNA"] + "/model.safetensors"
    table = {"luna": {"sfreq": 128}, other: {"sfreq": 256}, "EEGPT": {"scale": 7, "band": [0, 38]}}
    names = [saved["LUNA"], other, saved["EEGPT"], saved["CBraMod"]]
    models = resolve_models(names, job(table))[::2]
    contracts = [model.source.encoder(Context(job())).contract for model in models]
    assert [(c.sfreq, c.scale, c.band) for c in contracts] == [
        (128, None, (0.1, 75)),
        (256, None, (0.1, 75)),
        (256, 7, (0, 38)),
        (200, 100, (0.3, 75)),
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"scale": 7}, r"`scale` in \[encoder\] would change each"),
        ({"CBraMod": {"scal": 7}}, "`scal` is not a known key"),
        ({"CBraMod": {"options": {"depth": 7}}}, "no option `depth`.*n_layer"),
        ({"CBraMod": {"layer": 3}}, "no layer 3. Choose one from 1 to 2"),
    ],
)
def test_a_setting_that_would_go_astray_is_refused(saved, table, message):
    with pytest.raises(EvenbandError, match=message):
        resolve_models([saved["CBraMod"], saved["Labram"]], job(table))


@pytest.mark.parametrize("name", SMALL)
def test_an_earlier_layer_is_the_network_cut_short(saved, name):
    adapter, signal = encoder(saved[name]), microvolts()
    last, first = adapter(signal, CAP), adapter.at_layer(1)(signal, CAP)
    assert adapter.depth == 2
    assert torch.equal(adapter(signal, CAP), last)
    assert not torch.equal(first, last)
    del adapter.network.get_submodule(adapter.blocks)[1]
    assert torch.equal(adapter(signal, CAP), first)


@pytest.mark.parametrize(
    ("status", "message"), [(403, "refused.*accept its terms"), (404, "no such repository")]
)
def test_a_hub_that_refuses_is_not_called_offline(tmp_path, monkeypatch, status, message):
    with refusing_hub(status, tmp_path, monkeypatch), pytest.raises(EvenbandError, match=message):
        encoder("braindecode:LUNA:lab/luna")


def test_a_torchaudio_that_does_not_load_is_explained(monkeypatch):
    def broken(*_):
        raise OSError("Could not load this library: _torchaudio.so")

    monkeypatch.setattr(library, "require", broken)
    with pytest.raises(EvenbandError, match="torchaudio was built for CUDA"):
        library.braindecode.__wrapped__()


def test_braindecode_is_not_imported_until_it_is_needed():
    code = "import sys, evenband.experiment.resolving; sys.exit('braindecode' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
