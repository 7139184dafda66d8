"""What docs/architecture.md adds with one registry line works in every command."""

import re
from pathlib import Path

import numpy as np
import pytest

import evenband
from evenband.decoding.learners.registry import LEARNERS
from evenband.evaluation.metrics import METRICS
from evenband.models.registry import FEATURE_SETS

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    names = {"__name__": "manual"}
    for code in re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        exec(code, names)
    monkeypatch.setitem(FEATURE_SETS, "roughness", names["Roughness"])
    monkeypatch.setitem(LEARNERS, "centre", names["NearestCentre"])
    monkeypatch.setitem(METRICS, "confidence", names["CONFIDENCE"])


def test_a_feature_set_takes_its_own_settings(small_cohort):
    config = {"encoder": {"roughness": {"lags": [3]}}}
    assert len(evenband.embed(small_cohort, "roughness", config=config)["embedding"][0]) == 1
    assert len(evenband.embed(small_cohort, "roughness")["embedding"][0]) == 3


def test_a_head_is_scored_stacked_stored_and_exported(small_cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "evenband.decoding.learners.stack.stack", lambda x, _: (np.full(len(x), 0.5), 0.0)
    )
    config = {"auto": {"models": ["centre", "roughness"]}}
    own, *_, guess = evenband.fit(small_cohort, out=tmp_path, config=config, folds=2)["results"]
    assert set(own["chosen"][0]["models"]) == {"centre", "roughness"}
    assert own["confidence"] > guess["confidence"] == 0.5
    assert "Probability of the true class" in (tmp_path / "report.html").read_text()
    rows = evenband.predict(small_cohort, tmp_path)
    assert (rows["prediction"] == rows["label"]).mean() > 0.6
    assert evenband.export(tmp_path, out=tmp_path / "decoder.onnx").exists()
