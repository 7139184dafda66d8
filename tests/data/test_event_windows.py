"""Nested events, the background between events, and the window and stride that events call for."""

import numpy as np
import pytest
from data.eeg_files import SFREQ, noise, write_edf

from evenband.api.data import load_windows, prepare
from evenband.data.cutting import all_windows
from evenband.data.opening import open_corpus
from evenband.errors import EvenbandError


@pytest.fixture
def windows(tmp_path):
    def cut(events, seconds=60, /, **keys):
        write_edf(tmp_path / "x.edf", noise(0, seconds), events=events)
        return load_windows(tmp_path, **{"label": "events"} | keys)

    return cut


def by_class(windows):
    return {name: list(at) for name, at in windows.table.groupby("label")["onset"]}


@pytest.mark.parametrize("outer", [[(0, 60, "bg")], [(at, 12, "bg") for at in range(0, 60, 12)]])
def test_an_inner_event_wins(windows, outer):
    found = by_class(windows([*outer, (21, 20, "sz")], stride=4))
    assert found == {"bg": [0, 4, 8, 12, 16, 44, 48, 52, 56], "sz": [21, 25, 29, 33, 37]}


def test_events_that_begin_together_or_only_overlap(windows):
    events = [(0, 16, "a"), (0, 8, "b"), (20, 12, "a"), (28, 12, "b"), (44, 8, "a"), (44, 8, "b")]
    assert by_class(windows(events, stride=4)) == {"a": [8, 12, 20, 24], "b": [0, 4, 32, 36]}


def test_only_a_class_interrupts_another(windows):
    events = [(0, 20.01, "N2"), (5, 2, "arousal"), (20, 20, "N3"), (29, None, "spike")]
    found = by_class(windows(events, stride=4, classes=["N2", "N3", "spike"]))
    assert found == {"N2": [0, 4, 8, 12, 16], "N3": [20, 24, 36], "spike": [29]}


def test_a_stimulus_keeps_its_window_though_the_next_falls_in_it(windows):
    events = [(1 + n / 4, 1, "ab"[n % 5 == 0]) for n in range(40)]
    assert len(windows(events, window=1)) == 40


def test_without_a_stride_no_window_holds_an_inner_event(windows):
    cut = windows([(0, 6, "bg"), (2, 4, "sz"), (10, 6, "bg")], window=4)
    assert by_class(cut) == {"bg": [10], "sz": [2]}
    assert cut.tally["events_without_window"] == {"overlapped by one of another class": 1}


@pytest.mark.parametrize("seed", range(5))
def test_no_window_touches_an_event_that_takes_precedence(windows, seed):
    random = np.random.default_rng(seed)
    events = [(int(random.integers(50)), int(random.integers(2, 30)), f"c{n}") for n in range(6)]
    expected = set()
    for onset, length, name in events:
        rivals = [
            (at, at + d)
            for at, d, other in events
            if other != name and not (at <= onset and at + d >= onset + length and d > length)
        ]
        expected |= {
            (float(start), name)
            for start in range(onset, onset + length - 1)
            if not any(start < stop and start + 2 > at for at, stop in rivals)
        }
    table = windows(events, 80, window=2, stride=1).table
    assert set(zip(table["onset"], table["label"], strict=True)) == expected


def test_background_is_what_no_event_covers(windows):
    events = [(10, 9, "sz"), (27, 6, "artefact"), (40, None, "sz"), (50, 3, "BAD_move")]
    cut = windows(events, background="other", classes=["sz"], label=None)
    assert by_class(cut) == {"other": [0, 4, 19, 23, 33, 44, 53], "sz": [10, 14, 40]}
    assert (cut.classes, cut.table["onset"].is_monotonic_increasing) == (["sz", "other"], True)


def test_a_file_without_events_is_all_background(windows, tmp_path, capsys):
    write_edf(tmp_path / "quiet.edf", 1)
    table = windows([(8, 8, "sz")], background="other").table
    assert table["label"][table["recording"] == "quiet.edf"].tolist() == ["other"] * 3
    assert "quiet.edf" in capsys.readouterr().err
    unannotated = open_corpus(tmp_path / "quiet.edf", background="other")
    assert all_windows(unannotated).table["label"].tolist() == [None] * 3


@pytest.mark.parametrize(
    ("keys", "message"), [({}, "no window is left"), ({"label": "group"}, "between events")]
)
def test_a_background_that_cannot_be_had_is_refused(windows, keys, message):
    with pytest.raises(EvenbandError, match=message):
        windows([(0, 60, "W")], background="other", **keys)


def test_bouts_are_tiled_unless_the_stride_is_zero(windows, tmp_path, capsys):
    bouts = [(0, 90, "W"), (90, 30, "N1"), (120, 60, "N2")]
    assert windows(bouts, 180, window=30).y.tolist() == ["W", "W", "W", "N1", "N2", "N2"]
    assert "tiled" in capsys.readouterr().err
    assert open_corpus(tmp_path, label="events", window=30).task.stride == 30
    assert windows(bouts, 180, window=30, stride=0).table["onset"].tolist() == [0, 90, 120]


def test_a_trial_gives_one_window(windows, capsys):
    assert len(windows([(at, 4.1, "go") for at in range(0, 50, 8)], window=1)) == 7
    assert "Set `stride`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("every", "duration", "keys", "seconds"),
    [
        (1, 1, {}, 1),
        (2, 1, {}, 1),
        (0.2, 0.2, {}, 0.2),
        (1.5, None, {}, 1.5),
        (2, 0.05, {}, 2),
        (0.25, None, {}, 1),
        (2, 2, {"offset": 0.5}, 1.5),
        (6, 2, {"stride": 1}, 2),
        (8, 1.25, {}, 4),
        (5, None, {}, 4),
        (1, 1, {"window": 4}, 4),
    ],
)
def test_the_default_window_fits_the_events(
    windows, tmp_path, capsys, every, duration, keys, seconds
):
    events = [(1 + n * every, duration, "ab"[n % 2]) for n in range(7)]
    cut = windows(events, **keys)
    assert cut.X.shape[::2] == (7, seconds * SFREQ)
    assert (f"Windows last {seconds} s" in capsys.readouterr().err) == (seconds != 4)
    assert open_corpus(tmp_path, label="events", **keys).task.window == seconds


def test_the_default_window_fits_short_epochs(windows):
    events = [(n / 5, None, name) for n in range(300) for name in ("ab"[n % 2], "boundary")]
    assert windows(events).X.shape[::2] == (300, 40)


def test_a_corpus_derives_its_window_anew_for_other_classes(tmp_path):
    events = [(n, 1, "fast") for n in range(10)] + [(20 + 5 * n, 5, "slow") for n in range(4)]
    write_edf(tmp_path / "raw/x.edf", noise(0, 60), events=events)
    prepare(tmp_path / "raw", out=tmp_path / "corpus", label="events")
    assert open_corpus(tmp_path / "corpus").task.window == 1
    assert open_corpus(tmp_path / "corpus", classes=["slow"]).task.window == 4


@pytest.mark.parametrize(
    "keys",
    [{"window": 0.005}, {"window": 1e18}, {"stride": 1e-9}, {"stride": -1}, {"offset": 1e18}],
)
def test_lengths_beyond_use_are_refused_before_any_reading(tmp_path, keys):
    with pytest.raises(EvenbandError, match=f"`{next(iter(keys))}`"):
        load_windows(tmp_path / "absent", **keys)


def test_an_absurd_number_of_windows_is_refused(windows):
    for keys in ({"label": None}, {}):
        with pytest.raises(EvenbandError, match="about 120,000 windows"):
            windows([(0, 600, "a")], 600, stride=0.005, **keys)
    assert len(windows([(0, 5, "a")], 600, window=4, stride=0.005)) == 201


def test_classes_win_over_a_name_that_looks_bad(windows, tmp_path, capsys):
    events = [
        (2, 4, "good_outcome"),
        (10, 4, "bad_outcome"),
        (20, 4, "BAD_move"),
        (22, 4, "good_outcome"),
    ]
    classes = {"good_outcome": "good", "Bad_outcome": "bad"}
    assert by_class(windows(events, classes=classes)) == {"good": [2], "bad": [10]}
    open_corpus(open_corpus(tmp_path), label="events", classes=classes)
    assert "prepare with `classes`" in capsys.readouterr().err


def test_classes_win_over_an_event_that_looks_missing(windows, tmp_path):
    (tmp_path / "e.csv").write_text("onset,type,cue\n2,go,left\n10,go,none\n20,go,n/a\n")
    cut = windows([], events="e.csv", marker="cue", classes=["left", "none"])
    assert by_class(cut) == {"left": [2], "none": [10]}


def test_a_word_in_another_case_is_one_event_and_a_code_is_not(windows, capsys):
    events = [(5 * n, None, name) for n, name in enumerate(["spike", "Spike", "spike", "a", "A"])]
    assert windows(events).y.tolist() == ["spike"] * 3 + ["a", "A"]
    assert "A, a are kept apart" in capsys.readouterr().err
    assert windows(events, classes=["spike", "a"]).y.tolist() == ["spike"] * 3 + ["a"]
    assert windows(events, classes=["spike", "Spike"]).y.tolist() == ["spike", "Spike", "spike"]
