"""A decoder keeps to its band, is unsure of what it has not learned, and notices other data."""

import re

import edfio
import numpy as np
import pytest
from scipy.signal import resample_poly

import evenband
from evenband.report import _Page

SITES = ("Fp1", "Fp2", "F3", "F4", "C3", "C4", "Pz", "Cz")
KEYS = {"pattern": "{subject}_{label}.edf"}
TIMES = np.arange(24 * 200) / 200


@pytest.fixture(autouse=True)
def without_pages(monkeypatch):
    monkeypatch.setattr("evenband.report._page", lambda *_: _Page("", "", []))


def cohort(folder, people, hertz=10, size=8, change=lambda x: x, sfreq=200, labels="ab"):
    """Each person mixes noise in their own way. Class b adds a rhythm on four channels."""
    folder.mkdir()
    for person in people:
        mixing = np.eye(8) + 0.2 * np.random.default_rng(person).normal(size=(8, 8))
        for label in labels or "ab"[person % 2]:
            values = mixing @ np.random.default_rng([person, ord(label)]).normal(
                0, 15, (8, len(TIMES))
            )
            values[3:7] += size * (label == "b") * np.sin(2 * np.pi * hertz * TIMES)
            rows = zip(SITES, change(values), strict=True)
            header = {"physical_dimension": "uV", "physical_range": (-3276.8, 3276.7)}
            signals = [edfio.EdfSignal(x, sfreq, label=name, **header) for name, x in rows]
            edfio.Edf(signals).write(folder / f"{person}_{label}.edf")
    return folder


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rhythm")
    evenband.fit(
        cohort(folder / "data", range(8)), out=folder / "decoder", folds=2, steps=2, **KEYS
    )
    return folder / "decoder"


def predicted(decoder, folder, **how):
    return evenband.predict(cohort(folder, range(20, 24), **how), decoder, **KEYS)


@pytest.mark.parametrize(
    ("hertz", "band"), [(35, (1, 8)), (11, (1, 8)), (4, (8, 30)), (24, (30, 45))]
)
def test_nothing_outside_the_band_is_used(tmp_path, hertz, band):
    data = cohort(tmp_path / "data", range(8), hertz, 20)
    for row in evenband.evaluate(data, "random:fame-tiny", band=band, **KEYS)["results"]:
        assert row["ci"][0] <= 0.5
        assert row["balanced_accuracy"] < 0.7


def test_what_lies_in_the_band_is_used(tmp_path):
    found = evenband.evaluate(
        cohort(tmp_path / "data", range(8), 8), "spectrum", band=(1, 8), **KEYS
    )
    assert found["results"][0]["balanced_accuracy"] > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_decoder_that_learned_nothing_is_unsure(tmp_path, seed):
    data = cohort(tmp_path / "data", range(100 * seed, 100 * seed + 8), size=0, labels=None)
    evenband.fit(data, "riemann", out=tmp_path / "decoder", **KEYS)
    rows = predicted(tmp_path / "decoder", tmp_path / "new", size=0)
    assert rows[["p_a", "p_b"]].max(axis=1).mean() < 0.6


def test_any_common_reference_gives_the_same_answers(decoder, tmp_path):
    plain = predicted(decoder, tmp_path / "plain")
    assert (plain["prediction"] == plain["label"]).mean() > 0.95
    assert plain[["p_a", "p_b"]].max(axis=1).mean() > 0.85
    assert plain["unfamiliar"].mean() < 0.1
    for name, change in {"mean": lambda x: x - x.mean(0), "Cz": lambda x: x - x[-1]}.items():
        rows = predicted(decoder, tmp_path / name, change=change)
        np.testing.assert_allclose(rows["p_a"], plain["p_a"], atol=0.01)


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda x: x / 5, "scale: 0.2"), (lambda x: np.diff(x, prepend=0) * 3, "spectrum: .* less")],
)
def test_another_gain_or_spectrum_is_marked_and_named(decoder, tmp_path, capsys, change, words):
    assert predicted(decoder, tmp_path / "new", change=change)["unfamiliar"].all()
    assert re.search(f"Unfamiliar {words}", capsys.readouterr().err)


def test_a_decoder_that_keeps_the_recorded_reference_notices_another(tmp_path):
    data = cohort(tmp_path / "data", range(6))
    evenband.fit(data, "spectrum", reference="recorded", out=tmp_path / "decoder", **KEYS)
    rows = predicted(tmp_path / "decoder", tmp_path / "new", change=lambda x: x - x.mean(0))
    assert rows["unfamiliar"].all()
    assert rows.attrs["unfamiliar"][0].startswith("reference")


def test_a_channel_is_missing_while_it_is_flat(decoder, tmp_path):
    def unplugged(values):
        values[1, : 10 * 200] = 0
        return values

    rows = predicted(decoder, tmp_path / "new", change=unplugged)
    assert (rows["missing_channels"] == "Fp2").tolist() == (rows["onset"] < 10).tolist()
    assert (rows["prediction"] == rows["label"]).mean() > 0.9


def test_frequencies_that_a_slower_recording_lacks_are_missing(decoder, tmp_path):
    rows = predicted(
        decoder, tmp_path / "new", change=lambda x: resample_poly(x, 8, 25, 1), sfreq=64
    )
    assert (rows["prediction"] == rows["label"]).mean() > 0.9


def test_a_module_is_unknown_until_its_data_is_named(tmp_path):
    data, other = cohort(tmp_path / "data", range(4)), cohort(tmp_path / "other", range(10, 12))
    task = tmp_path / "other.toml"
    task.write_text(f'data = "{other.name}"\npattern = "{KEYS["pattern"]}"')
    models = {
        name: evenband.Wrapped(lambda x: x.std(-1), trained_on=trained_on)
        for name, trained_on in {"unsaid": None, "none": [], "other": task, "same": [data]}.items()
    }
    found = evenband.evaluate(data, models, allow_overlap=True, out=tmp_path / "out", **KEYS)
    assert [row["overlap"] for row in found["results"][:4]] == ["unknown", False, False, True]
