"""What a MODEL string, a folder or a Python object is taken for."""

import shutil
import sys

import pytest
import torch
from hub_cache import cached_repository

import evenband
from evenband.errors import EvenbandError
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model, resolve_models
from evenband.experiment.sources import Context, Stored, ToPretrain
from evenband.models.outside import library

SMALL = {"encoder": {"width": 16, "layers": 2, "heads": 2}}


def job(**encoder):
    return Job.make(0, "cpu", "fp32", {"encoder": encoder})


@pytest.fixture(scope="module")
def checkpoint(small_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    return evenband.pretrain(small_cohort, out=folder, steps=2, batch_size=2, config=SMALL)


def test_letter_case_does_not_matter():
    models = resolve_models(["FAME-Tiny", "Spectrum", "spectrum", "Random:MAE-tiny"], job())
    assert [(model.name, model.role) for model in models] == [
        ("fame-tiny", "encoder"),
        ("random:fame-tiny", "twin"),
        ("spectrum", "baseline"),
        ("Random:MAE-tiny", "twin"),
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fame_tiny", r"Did you mean fame-tiny\?"),
        ("reimann", r"Did you mean riemann\?"),
        ("randon:fame-tiny", r"Did you mean random:fame-tiny\?"),
        ("eegnet", r"Did you mean braindecode:EEGNet\?"),
        ("braindecode:CBramode", r"Did you mean CBraMod\?"),
        ("qqq", r"known name\. Give a checkpoint folder"),
        ("", "not a folder or a known name"),
        ("random:spectrum", "has no untrained twin"),
        (7, "is no model"),
    ],
)
def test_a_wrong_name_gets_advice(name, message):
    with pytest.raises(EvenbandError, match=message):
        resolve_model(name, job())


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("decoder.json", "{}", "is a decoder.*evenband predict"),
        ("config.json", '{"braindecode_version": "1.8.1"}', "as in braindecode:CBraMod:"),
        ("notes.txt", "", "is not an evenband checkpoint"),
    ],
)
def test_a_folder_of_another_kind_gets_advice(tmp_path, file, text, message):
    (tmp_path / file).write_text(text)
    with pytest.raises(EvenbandError, match=message):
        resolve_model(tmp_path, job())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "braindecode", None)
    library.braindecode.cache_clear()
    with pytest.raises(EvenbandError, match=r'pip install "evenband\[braindecode\]"'):
        resolve_model("braindecode:LUNA", job())


def test_a_name_wins_over_a_folder_unless_it_is_a_path(checkpoint, tmp_path, monkeypatch, capsys):
    shutil.copytree(checkpoint, tmp_path / "fame-tiny")
    monkeypatch.chdir(tmp_path)
    assert isinstance(resolve_model("fame-tiny", job()).source, ToPretrain)
    assert "./fame-tiny" in capsys.readouterr().err
    assert isinstance(resolve_model("./fame-tiny", job()).source, Stored)


@pytest.mark.parametrize("name", ["hf:lab/model", "hf:lab/model@main"])
def test_a_checkpoint_loads_from_the_hub(checkpoint, tmp_path, monkeypatch, name):
    snapshot = cached_repository("lab/model", tmp_path, monkeypatch)
    shutil.copytree(checkpoint, snapshot, dirs_exist_ok=True)
    (model, twin), local = resolve_models(name, job()), resolve_model(checkpoint, job())
    assert (model.name, twin.name) == (name, f"random:{name}")
    assert (
        model.source.trained_on == local.source.trained_on != []
    )  # so the overlap check holds here too
    torch.testing.assert_close(
        *(m.source.encoder(Context(job())).state_dict() for m in (model, local))
    )


@pytest.mark.parametrize("name", ["hf:lab/other", "hf:lab/model@v2", "hf:", "hf:a b/c/d"])
def test_what_the_hub_lacks_is_explained(tmp_path, monkeypatch, name):
    cached_repository("lab/model", tmp_path, monkeypatch)
    with pytest.raises(EvenbandError, match=r"could not be downloaded.*give the folder"):
        resolve_model(name, job())


def test_modules_and_functions_are_wrapped():
    def spread(signal):
        return signal.std(-1)

    models = resolve_models([spread, torch.nn.Flatten(), torch.nn.Flatten()], job())
    assert [model.name for model in models] == ["spread", "Flatten", "Flatten (3)"]
    signal = torch.arange(800.0).view(1, 2, 400)
    tokens = models[0].source.encoder(Context(job()))(signal, ["C3", "C4"])
    assert torch.equal(tokens.flatten(1), spread(signal))


def test_a_table_changes_only_the_model_that_it_names():
    tables = job(layers=2, **{"fame-tiny": {"width": 16}, "LUNA": {"sfreq": 256}})
    models = resolve_models(["random:fame-tiny", "random:mae-tiny"], tables)
    settings = [model.source.encoder(Context(tables)).settings for model in models]
    assert [(each.width, each.layers) for each in settings] == [(16, 2), (128, 2)]
    with pytest.raises(EvenbandError, match=r"names no model\. Did you mean fame-tiny\?"):
        resolve_models("fame-tiny", job(**{"fame_tiny": {"width": 16}}))


def test_what_pretraining_fixed_cannot_be_changed(checkpoint):
    with pytest.raises(EvenbandError, match=r"`width` of .* was fixed by its pretraining"):
        resolve_models(checkpoint, job(**{str(checkpoint): {"width": 8}}))
