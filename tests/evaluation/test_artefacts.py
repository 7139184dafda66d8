"""The controls catch eyes and muscles, and leave a source in the brain alone."""

import numpy as np
import pytest
from evaluation.planted import CAP, KEYS, gaze, on, resting, rhythm, trials

import evenband
from evenband import EvenbandError
from evenband.report.answer import answer
from evenband.results.scores import Results

BOTH = ["eye-artefacts", "muscle-artefacts"]


def scored(data, model, **keys):
    results = evenband.evaluate(data, model, **{"controls": BOTH} | keys)
    scores = {row["model"]: row["balanced_accuracy"] for row in results["results"]}
    return scores, answer(Results(**results))


def test_a_glance_is_named_first_whichever_baselines_are_chosen():
    scores, said = scored(trials(gaze), "waveform", **KEYS, controls="bandpower")
    assert scores["eye-artefacts"] > 0.9 > 0.6 > scores["muscle-artefacts"]
    assert len(said) == 3
    assert said[0].startswith("This may be the eyes and not the brain")
    assert said[1].startswith("The best model is waveform")


def test_muscle_is_named_first():
    def tension(random, label, times):
        return 4 * (label == "ill") * on("F7", "F8") * random.normal(size=(len(CAP), len(times)))

    data = resting(tension, ["ill", "well"] * 7)
    scores, said = scored(data, "bandpower", pattern="{subject}_{label}")
    assert scores["muscle-artefacts"] > 0.9
    assert said[0].startswith("This may be muscle and not the brain")


def test_a_source_in_the_brain_raises_no_doubt():
    """An average reference would carry the slow wave at the back to the forehead."""
    data = trials(lambda random: on("O1") * (6 * rhythm(random, 20) + 0.5 * gaze(random).max(0)))
    scores, said = scored(data, "riemann", **KEYS)
    assert scores["riemann"] > 0.9
    assert max(scores[name] for name in BOTH) < 0.6
    assert "carried most by O1" in said[1]
    assert said[2].startswith("There is no clear sign that the eyes or muscle")


def test_after_ocular_cleaning_the_control_is_not_taken_for_proof():
    _, said = scored(trials(gaze, 4), "bandpower", **KEYS, ocular="regression")
    assert "ocular cleaning may have left more" in said[2]


def test_an_eog_channel_is_read_for_the_control_alone(tmp_path):
    cap = ["C3", "Cz", "C4", "Pz", "O1", "HEOG"]
    for name, raw in trials(lambda r: on("HEOG", cap=cap) * gaze(r).max(0), cap=cap).items():
        raw.save(tmp_path / f"{name}_raw.fif", verbose="error")
    scores, _ = scored(tmp_path, "waveform", **KEYS | {"pattern": "{subject}_raw.fif"})
    assert scores["eye-artefacts"] > 0.9 > 0.6 > scores["waveform"]


def test_both_are_scored_by_default_where_the_signal_allows():
    data = resting(lambda *_: 0, ["ill", "well"] * 3, seconds=12)
    keys = {"model": "bandpower", "pattern": "{subject}_{label}", "folds": 2}
    roles = {row["model"]: row["role"] for row in evenband.evaluate(data, **keys)["results"]}
    assert [name for name in roles if roles[name] == "artefact"] == BOTH
    narrow = keys | {"pick": ["Cz", "Pz", "O1"], "band": (1, 40)}
    results = evenband.evaluate(data, **narrow)
    assert not np.isin([row["model"] for row in results["results"]], BOTH).any()
    eyes, muscles = results["not_scored"]
    assert "no EOG" in eyes
    assert "ends at 40 Hz" in muscles
    assert "neither is ruled out" in answer(Results(**results))[2]
    with pytest.raises(EvenbandError, match="muscle-artefacts cannot be scored"):
        evenband.evaluate(data, **narrow, controls="muscle-artefacts")
