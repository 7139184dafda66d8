"""A planted source is found: its channel, its band and its time."""

import numpy as np
import pandas as pd
import pytest
from evaluation.planted import CAP, KEYS, TIMES, field, on, peak, resting, rhythm, trials
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import evenband


def explained(data, model, **keys):
    rows = evenband.evaluate(data, model, controls="none", **keys)["results"]
    return rows[0]["explanation"]


def ranked(importances):
    return sorted(importances, key=importances.get, reverse=True)


def lead(importances, *planted):
    """The least of those planted, over the most of the others."""
    rest = max(value for name, value in importances.items() if name not in planted)
    return min(importances[name] for name in planted) / max(rest, 1e-9)


@pytest.mark.parametrize(
    ("model", "channel", "hertz", "band"),
    [("bandpower", "C3", 20, "13-30"), ("riemann", "O2", 10, "8-13"), ("trees", "Fz", 6, "4-8")],
)
def test_a_rhythm_on_one_channel_is_found(model, channel, hertz, band):
    data = trials(lambda random: 5 * on(channel) * rhythm(random, hertz))
    found = explained(data, model, **KEYS)
    assert list(found["channels"]) == CAP
    assert list(found["bands"]) == ["1-4", "4-8", "8-13", "13-30", "30-45"]
    assert lead(found["channels"], channel) > 2
    assert lead(found["bands"], band) > 2
    assert int(ranked(found["frequencies"])[0]) == pytest.approx(hertz, abs=1)
    spectra = {name: curve["mean"] for name, curve in found["spectra"].items()}
    assert np.subtract(spectra["b"], spectra["a"]).argmax() + 1 == hertz


def test_channels_that_record_one_source_do_not_hide_each_other():
    """Leaving out either would cost a decoder nothing."""
    data = trials(lambda random: 5 * on("C3", "CP3") * rhythm(random, 20))
    channels = explained(data, "riemann", **KEYS)["channels"]
    assert lead(channels, "C3", "CP3") > 2
    assert channels["C3"] == pytest.approx(channels["CP3"], rel=0.35)


def test_an_evoked_peak_is_found_in_space_and_time():
    data = trials(lambda _: 8 * field("Pz", 0.04)[:, None] * peak(0.3))
    found = explained(data, "xdawn", **KEYS, baseline=(-0.2, 0))
    assert ranked(found["channels"])[0] == "Pz"
    assert ranked(found["bands"])[0] in ("1-4", "4-8")
    assert float(ranked(found["time"])[0]) == pytest.approx(0.3, abs=0.04)
    before = [value for time, value in found["time"].items() if float(time) < 0]
    assert max(before) < max(found["time"].values()) / 4


def test_a_channel_that_only_cancels_noise_has_a_weight_and_no_importance():
    data = trials(lambda _: 6 * on("Pz") * peak(0.3))
    for seed, raw in enumerate(data.values()):
        noise = np.random.default_rng(seed).normal(0, 6e-6, raw.n_times // 20).repeat(20)
        raw.apply_function(lambda signal, noise=noise: signal + noise, ["Pz", "O1"])
    at_the_peak = FunctionTransformer(lambda X: X[..., abs(TIMES - 0.3) < 0.04].mean(2))
    own = make_pipeline(at_the_peak, LinearDiscriminantAnalysis())
    windows = evenband.load_windows(data, **KEYS)
    weights = dict(zip(CAP, abs(own.fit(windows.X, windows.y)[-1].coef_[0]), strict=True))
    channels = explained(data, {"own": own}, **KEYS)["channels"]
    assert weights["O1"] > weights["Pz"] / 2
    assert lead(channels, "Pz") > 3


def test_each_model_is_explained_by_what_it_uses():
    def both(random):
        return 4 * on("C3") * rhythm(random, 20) + 7 * on("O2") * peak(0.3)

    def on_one(name, measure):
        features = FunctionTransformer(lambda X: measure(X[:, [CAP.index(name)]]))
        return make_pipeline(features, LinearDiscriminantAnalysis())

    models = {
        "C3": on_one("C3", lambda X: np.log(abs(np.fft.rfft(X)[..., 20]))),
        "O2": on_one("O2", lambda X: X[..., 92:108].mean(2)),
    }
    for row in evenband.evaluate(trials(both), models, controls="none", **KEYS)["results"][:2]:
        assert lead(row["explanation"]["channels"], row["model"]) > 1.5


def test_nothing_is_important_where_nothing_was_planted():
    assert max(explained(trials(lambda _: 0), "riemann", **KEYS)["channels"].values()) < 0.1


def test_a_diagnosis_is_explained_without_times():
    def effect(random, label, times):
        return 4 * (label == "ill") * on("F7") * rhythm(random, 6, times)

    data = resting(effect, ["ill", "well"] * 7)
    found = explained(data, "bandpower", pattern="{subject}_{label}")
    assert (ranked(found["channels"])[0], ranked(found["bands"])[0]) == ("F7", "4-8")
    assert "time" not in found


def test_a_number_is_explained(tmp_path):
    ages = np.random.default_rng(0).permutation(np.arange(20, 80, 3))
    data = resting(lambda random, age, times: age / 12 * on("O1") * rhythm(random, 20, times), ages)
    table = tmp_path / "people.csv"
    pd.DataFrame({"subject": [f"P{n}" for n in range(20)], "age": ages}).to_csv(table, index=False)
    found = explained(data, "bandpower", pattern="{subject}_*", table=table, label="age")
    assert (ranked(found["channels"])[0], ranked(found["bands"])[0]) == ("O1", "13-30")
    younger, older = (curve["mean"][19] for curve in found["spectra"].values())
    assert older > younger + 3


def test_only_test_people_are_explained():
    """Those who are only trained on have a second, stronger source."""
    data = trials(lambda random: 4 * on("C3") * rhythm(random, 20))
    louder = trials(lambda r: 4 * on("C3") * rhythm(r, 20) + 20 * on("O1") * rhythm(r, 10), seed=1)
    data |= {name: louder[name] for name in ("P0", "P1")}
    split = {"train": [f"P{n}" for n in range(5)], "test": ["P5", "P6", "P7"]}
    assert lead(explained(data, "bandpower", **KEYS, split=split)["channels"], "C3") > 2
