"""Baselines and averages against MNE, and decoding over time on planted and on null data."""

import mne
import numpy as np
import pandas as pd
import pytest
from evaluation.planted import CAP, KEYS, TIMES, field, on, peak, trials
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict

import evenband
from evenband import EvenbandError
from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.data.splits import make_folds
from evenband.evaluation.over_time import decode_over_time

QUICK = {"model": "waveform", "controls": "none"}
BASELINE = (-0.2, 0)


def p300(_):
    return 8 * field("Pz", 0.04)[:, None] * peak(0.3)


@pytest.fixture(scope="module")
def people():
    """The first has fewer trials, so that a mean over trials is no mean over people."""
    found = trials(p300)
    found["P0"].crop(tmax=15)
    return found


@pytest.fixture(scope="module")
def study(people, tmp_path_factory):
    out = tmp_path_factory.mktemp("erp")
    return out, evenband.evaluate(people, **QUICK, **KEYS, baseline=BASELINE, out=out)


def by_mne(X):
    info = mne.create_info(CAP, 200.0, "eeg")
    return mne.EpochsArray(X.astype(float), info, tmin=-0.2, verbose="error")


def over_time(windows, task):
    return decode_over_time(windows, make_folds(windows.table, task), task.offset)


@pytest.mark.parametrize("baseline", [BASELINE, (None, 0), (-0.1, -0.05), (0.1, None)])
def test_the_baseline_is_that_of_mne(people, baseline):
    one = {"P1": people["P1"]}
    plain, corrected = (evenband.load_windows(one, **KEYS, baseline=b) for b in (None, baseline))
    expected = by_mne(plain.X).apply_baseline(baseline, verbose="error").get_data()
    assert np.allclose(corrected.X, expected, atol=1e-4)


def test_averages_and_their_spread_are_over_people_as_in_mne(people, study):
    windows = evenband.load_windows(people, **KEYS)
    epochs = by_mne(windows.X).apply_baseline(BASELINE, verbose="error")
    evoked = {
        name: [epochs[(windows.y == name) & (windows.subjects == p)].average() for p in people]
        for name in "ab"
    }
    pairs = zip(evoked["b"], evoked["a"], strict=True)
    evoked["b − a"] = [mne.combine_evoked(list(pair), [1, -1]) for pair in pairs]
    table = pd.read_csv(study[0] / "erp.csv", index_col=["average", "statistic", "time"])
    assert np.allclose(table.index.unique("time"), TIMES)
    for name, each in evoked.items():
        with mne.use_log_level("error"):
            mean = mne.grand_average(each).data
        error = np.std([own.data for own in each], 0, ddof=1) / len(each) ** 0.5
        assert np.allclose(table.xs(name).xs("mean").T, mean, atol=1e-3)
        assert np.allclose(table.xs(name).xs("standard error").T, error, atol=1e-3)


def test_a_planted_peak_is_in_the_difference_its_map_and_the_decoding(study):
    erp = study[1]["erp"]
    (difference,), (cluster,) = erp["differences"], erp["decoding"]["clusters"]
    assert difference["peak"] == {
        "channel": "Pz",
        "time": pytest.approx(0.3, abs=0.03),
        "microvolts": pytest.approx(8, abs=1.5),
    }
    maps = pd.DataFrame(difference["maps"]).stack()
    span, channel = maps.idxmax()
    assert channel == "Pz"
    assert erp["spans"][span][0] < 0.3 < erp["spans"][span][1]
    assert 0.1 < cluster["span"][0] < 0.3 < cluster["span"][1] < 0.5
    assert cluster["p_value"] < 0.03
    curve = pd.Series(erp["decoding"]["balanced_accuracy"]["mean"], erp["decoding"]["times"])
    assert curve.idxmax() == pytest.approx(0.3, abs=0.04)
    assert curve[curve.index < 0.1].mean() == pytest.approx(0.5, abs=0.04)


def test_every_picture_is_kept_with_its_numbers(study):
    out, results = study
    names = {path.stem for path in (out / "figures").glob("*.svg")}
    assert names == {path.stem for path in (out / "figures").glob("*.csv")}
    assert len(names) == (out / "report.html").read_text().count("<img")
    assert {"erp-averages", "erp-difference-maps", "decoding-over-time", "importance-maps"} < names
    drawn = pd.read_csv(out / "figures/erp-differences.csv").query("channel == 'Pz'")
    assert drawn["microvolts"].tolist() == results["erp"]["differences"][0]["waves"]["Pz"]["mean"]


@pytest.mark.parametrize("design", ["within people", "between people", "few people"])
def test_decoding_over_time_is_rarely_significant_where_there_is_nothing(design):
    """Each person has an evoked response of their own, which an unsound test would take up."""
    data = trials(lambda random: 0, n_people=3 if design == "few people" else 10, n_trials=30)
    random = np.random.default_rng(0)
    for raw in data.values():
        own = np.tile(3e-6 * random.normal(size=(len(CAP), 1)) * peak(0.3), 32)
        raw.apply_function(lambda signal, own=own: signal + own, channel_wise=False)
    corpus = open_corpus(data, **KEYS | {"window": 0.7})
    windows = labelled_windows(corpus).remembered()
    table, n_found = windows.table, 0
    for _ in range(20):
        if design == "between people":
            groups = dict(zip(data, random.permutation(list("ab" * 5)), strict=True))
            table["label"] = table["subject"].map(groups)
        else:
            table["label"] = table.groupby("subject")["label"].transform(random.permutation)
        n_found += bool(over_time(windows[np.arange(len(table))], corpus.task).clusters)
    assert n_found <= 3  # at a true rate of 5%, more has a chance of 1.6%


def test_decoding_over_time_scores_as_a_discriminant_of_scikit_learn(people):
    corpus = open_corpus(people, **KEYS)
    windows = labelled_windows(corpus)
    folds = [
        [fold.rows(windows.table, part) for part in ("train", "test")]
        for fold in make_folds(windows.table, corpus.task)
    ]
    found, X = over_time(windows, corpus.task), windows.read(np.arange(len(windows)))
    for step in (10, 22, 25):
        oracle = LinearDiscriminantAnalysis("lsqr", 0.05, [0.5, 0.5])
        guesses = cross_val_predict(
            oracle, X[..., 4 * step :][..., :4].mean(2), windows.labels, cv=folds
        )
        expected = balanced_accuracy_score(windows.labels, guesses)
        assert found.balanced_accuracy.mean[step] == pytest.approx(expected, abs=0.02)


def test_under_a_split_within_people_each_is_decoded_from_their_own_trials():
    """Half of the people respond with the opposite sign, so a model of them all learns nothing."""
    data = trials(lambda _: 25 * on("Pz") * peak(0.3), n_people=4, n_trials=60)
    for name in ("P0", "P1"):
        data[name].apply_function(np.negative)
    corpus = open_corpus(data, **KEYS, split="within")
    windows = labelled_windows(corpus).remembered()
    found = over_time(windows, corpus.task)
    assert max(found.balanced_accuracy.mean) > 0.9
    assert any(cluster.span[0] < 0.3 < cluster.span[1] for cluster in found.clusters)

    random, table, n_found = np.random.default_rng(0), windows.table, 0
    for _ in range(10):
        table["label"] = table.groupby("subject")["label"].transform(random.permutation)
        n_found += bool(over_time(windows[np.arange(len(table))], corpus.task).clusters)
    assert n_found <= 2  # at a true rate of 5%, more has a chance of 1.2%


def test_a_test_persons_eyes_do_not_shape_the_filter_of_decoding_over_time():
    """Then two people score the same, whether they are tested together or apart."""
    data, keys = trials(p300, n_people=4), KEYS | QUICK | {"ocular": "regression"}

    def curve(names):
        own = {name: data[name] for name in ["P0", "P1", *names]}
        erp = evenband.evaluate(own, **keys, split={"test": names})["erp"]
        return erp["decoding"]["balanced_accuracy"]["mean"]

    apart = np.mean([curve(["P2"]), curve(["P3"])], 0)
    assert curve(["P2", "P3"]) == pytest.approx(apart, abs=2e-4)


@pytest.mark.parametrize("keys", [{}, {"split": "within", **QUICK}], ids=["defaults", "within"])
def test_epochs_may_last_a_fifth_of_a_second(keys):
    data = trials(lambda _: 25 * on("Pz") * peak(0.1), n_people=4)
    keys = KEYS | {"offset": -0.05, "window": 0.2, "folds": 2} | keys
    results = evenband.evaluate(data, **keys, baseline=(-0.05, 0))
    assert results["results"][0]["balanced_accuracy"] > 0.8
    assert results["erp"]["differences"][0]["peak"]["channel"] == "Pz"
    assert any(a < 0.1 < b for a, b in (c["span"] for c in results["erp"]["decoding"]["clusters"]))


def test_a_stored_decoder_on_one_person_gets_averages_alone(people, tmp_path, monkeypatch):
    monkeypatch.setattr("evenband.api.decoding.write_report", lambda _: None)
    evenband.fit(people, **QUICK, **KEYS, out=tmp_path)
    erp = evenband.evaluate(trials(p300, 1, seed=1), tmp_path, pattern="{subject}")["erp"]
    assert erp["differences"][0]["peak"]["time"] == pytest.approx(0.3, abs=0.05)
    assert "decoding" not in erp


def test_the_channels_that_are_drawn_can_be_chosen(people):
    erp = evenband.evaluate(people, **QUICK, **KEYS, config={"erp": {"channels": ["o1"]}})["erp"]
    assert list(erp["averages"][0]["waves"]) == ["O1"]
    with pytest.raises(EvenbandError, match="names T7, which no window has"):
        evenband.evaluate(people, **QUICK, **KEYS, config={"erp": {"channels": ["T7"]}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"baseline": BASELINE, "offset": 0}, "set offset = -0.2"),
        ({"baseline": (-200, 0)}, "All are seconds"),
        ({"baseline": (0, -0.2)}, "no interval within the window"),
        ({"baseline": -0.2}, "a start and an end"),
        ({"baseline": BASELINE, "stride": 1}, "one window at each event"),
    ],
)
def test_a_baseline_that_cannot_be_meant_is_refused(people, keys, message):
    with pytest.raises(EvenbandError, match=message):
        evenband.load_windows({"P1": people["P1"]}, **KEYS | keys)
