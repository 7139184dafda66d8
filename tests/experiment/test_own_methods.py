"""A user's own estimator, network, encoder or objective, with no edit to evenband."""

import numpy as np
import pandas as pd
import pytest
import torch
from data.eeg_files import noise, write_edf
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import evenband
from evenband import EEGClassifier, EvenbandError
from evenband.cli import main
from evenband.report import _Page

KEYS = {"pattern": "{subject}_{label}.edf", "folds": 2, "window": 1}
MINE = """
import torch
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.pipeline import make_pipeline

import evenband

mdm = make_pipeline(Covariances(), MDM())
several = {"first": mdm, "second": "bandpower"}


class Filters(evenband.Encoder):
    layout = evenband.TokenLayout(per_channel=True)

    def __init__(self, settings):
        super().__init__(settings)
        self.filters = torch.nn.Conv1d(1, 4, 20, 10)

    def encode(self, signal, montage):
        power = self.filters(signal.flatten(0, 1)[:, None]).square().mean(-1).log()
        return power.unflatten(0, signal.shape[:2])[:, :, None]


class Level(evenband.Objective):
    def loss(self, batch, progress, whole=None):
        tokens = [self.encoder.encode(each.signal, each.montage) for each in batch]
        return {"loss": sum(each.square().mean() for each in tokens)}
"""


@pytest.fixture(autouse=True)
def without_pages(monkeypatch):
    monkeypatch.setattr("evenband.report._page", lambda *_: _Page("", "", []))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "data"
    for seed, (person, label) in enumerate((p, label) for p in range(6) for label in "ab"):
        write_edf(folder / f"{person}_{label}.edf", (1 + seed % 2 / 8) * noise(seed, 12))
    (folder.parent / "mine.py").write_text(MINE)
    return folder


def rows(found):
    return {row["model"]: row for row in found["results"]}


def test_a_pipeline_predicts_as_it_does_by_hand_on_the_same_folds(data, tmp_path):
    mdm = make_pipeline(Covariances(), MDM())
    found = evenband.evaluate(data, {"mdm": mdm}, out=tmp_path, **KEYS)
    ours, w = pd.read_csv(tmp_path / "predictions.csv"), evenband.load_windows(data, **KEYS)
    for number, fold in enumerate(found["folds"]):
        train, test = (np.isin(w.subjects, fold[subset]) for subset in ("train", "test"))
        expected = clone(mdm).fit(w.X[train].astype(float), w.y[train]).predict_proba(w.X[test])
        own = ours.query(f"model == 'mdm' and fold == {number}")
        np.testing.assert_allclose(own[["p_a", "p_b"]], expected, atol=1e-4)
    assert not hasattr(mdm[-1], "covmeans_")
    controls = ["bandpower", "spectrum", "riemann", "trees", "muscle-artefacts"]
    assert list(rows(found)) == ["mdm", *controls, "chance"]
    assert sum("mdm" in (c["model"], c["against"]) for c in found["comparisons"]) == 5


class Power(torch.nn.Module):
    def __init__(self, n_chans, n_outputs):
        super().__init__()
        self.norm, self.linear = torch.nn.BatchNorm1d(n_chans), torch.nn.Linear(n_chans, n_outputs)

    def forward(self, signal):
        return self.linear(self.norm(signal.var(-1).log()))


def test_our_estimator_one_without_probabilities_and_a_network_all_learn(data):
    ridge = make_pipeline(FunctionTransformer(lambda X: X.std(2)), RidgeClassifier())
    models = {"ours": EEGClassifier("bandpower"), "ridge": ridge, "net": Power}
    found = rows(
        evenband.evaluate(data, models, config={"finetune": {"learning_rate": 0.05}}, **KEYS)
    )
    assert min(found[name]["balanced_accuracy"] for name in models) > 0.8
    assert found["ours"]["auroc"] == pytest.approx(found["bandpower"]["auroc"], abs=0.02)
    assert found["net"]["chosen_on"] == ["subject"]


def test_a_checkpoint_within_an_estimator_is_checked_for_overlap(data, tmp_path):
    evenband.pretrain(data, out=tmp_path, steps=1, config={"encoder": {"width": 16}}, **KEYS)
    with pytest.raises(EvenbandError, match="was pretrained on"):
        evenband.evaluate(data, {"mine": make_pipeline(EEGClassifier(tmp_path))}, **KEYS)


def test_a_control_keeps_its_name_and_a_module_its_state(data):
    module = torch.nn.Sequential(torch.nn.Conv1d(3, 2, 50, 50), torch.nn.Dropout()).train()
    found = rows(evenband.evaluate(data, {"riemann": module}, **KEYS))
    assert (found["riemann (yours)"]["role"], found["riemann"]["role"]) == ("encoder", "baseline")
    assert all(part.training for part in module.modules())


def test_the_command_line_and_suites_reach_a_file(data, tmp_path, capsys):
    flags = ["--pattern", KEYS["pattern"], "--folds", "2", "--out", str(tmp_path / "out")]
    main(["evaluate", str(data), "--model", f"{data.parent}/mine.py:several", *flags])
    assert {"first", "second", "riemann"} <= set(capsys.readouterr().out.split())
    (data.parent / "suite.toml").write_text('models = ["mine.py:mdm"]')
    suite = evenband.benchmark(
        data.parent / "suite.toml", data=data, config={"task": KEYS}, out=tmp_path / "suite"
    )
    assert suite["results"][0]["balanced_accuracy"] > 0.8


def test_an_own_encoder_is_pretrained_on_an_own_objective_and_scored(data, tmp_path):
    own = {"model": f"{data.parent}/mine.py:Filters", "objective": f"{data.parent}/mine.py:Level"}
    keys = {"pattern": KEYS["pattern"], "split": "holdout"}
    evenband.pretrain(data, out=tmp_path, steps=20, **own, **keys)
    losses = pd.read_json(tmp_path / "metrics.jsonl", lines=True)["held_out/loss"].dropna()
    assert losses.iloc[-1] < losses.iloc[0]
    trained, twin, *_ = evenband.evaluate(data, tmp_path, **keys)["results"]
    assert twin["twin_of"] == trained["model"]
    with pytest.raises(EvenbandError, match="fame cannot train a Filters"):
        evenband.pretrain(data, model=own["model"], objective="fame", out=tmp_path / "other")


def test_an_own_encoder_needs_no_objective(data, small_cohort, tmp_path):
    evenband.pretrain(small_cohort, model=f"{data.parent}/mine.py:Filters", out=tmp_path, steps=80)
    losses = pd.read_json(tmp_path / "metrics.jsonl", lines=True)["held_out/loss"].dropna()
    assert losses.iloc[-1] < 0.9 * losses.iloc[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RidgeClassifier(), r"RidgeClassifier failed.*\(n_windows, n_channels, n_times\)"),
        (lambda n_classes: torch.nn.Flatten(), r"returned \(2, 600\)"),
        ("absent.py:model", "absent.py does not exist"),
        ("{}/mine.py:mdn", "defines no 'mdn'"),
    ],
)
def test_a_mistake_is_named(data, model, message):
    model = model.format(data.parent) if isinstance(model, str) else model
    with pytest.raises(EvenbandError, match=message):
        evenband.evaluate(data, model, **KEYS)


def test_code_is_not_stored(data, tmp_path):
    with pytest.raises(EvenbandError, match="Python code"):
        evenband.fit(data, Power, out=tmp_path, **KEYS)
