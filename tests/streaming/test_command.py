import json
import os
import threading
import time
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from decoding.flicker import CHANNELS, EVENTS, LABELS, signal, write
from rich.console import Console

import evenband
from evenband.cli import main
from evenband.cli.live import panel
from evenband.streaming.stamps import StampedClock

P = ["p_slow", "p_fast"]


def test_a_replay_prints_the_rows_of_a_stream(folder, start, tmp_path, capsys):
    file = write(tmp_path / "a.edf", 4)
    command = f"stream --model {folder} --replay {file} --speed 0 --stride 1 --seconds 10".split()
    main(command)
    rows = pd.DataFrame(map(json.loads, capsys.readouterr().out.splitlines()))
    expected = start(stride=1).push(signal(4)[:, :2000])
    np.testing.assert_array_equal(rows[["onset", *P]], expected[["onset", *P]])
    main([*command, "--out", str(out := tmp_path / "rows.jsonl")])
    assert pd.DataFrame(map(json.loads, out.read_text().splitlines())).equals(rows)
    with pytest.raises(SystemExit):
        main([*command, "--out", str(out)])
    assert "--overwrite" in capsys.readouterr().err


def test_a_replay_takes_its_markers_and_gaps_from_the_file(decoder, tmp_path):
    file = write(tmp_path / "a.edf", 4, events=[*EVENTS, (3, 0, "other"), (8, 1, "BAD_")])
    rows = pd.DataFrame(evenband.stream(decoder, replay=file, speed=0, stride=0))
    assert rows["label"].tolist() == LABELS
    assert rows["prediction"].tolist() == [*LABELS[:2], "no command", *LABELS[3:]]


def test_the_display_shows_names_as_they_are():
    row = {"onset": 2.0, "prediction": "[b]x", "p_[b]x": 0.75, "missing_channels": "Cz"}
    console = Console(width=80, record=True, quiet=False)
    console.print(panel(row | {"rejected": True}))
    words = console.export_text().replace("━", "").split()
    assert words == ["[b]x", "0.75", "2.00", "s", "[b]x;", "rejected;", "without", "Cz"]


@pytest.mark.parametrize(("jitter", "n_lost"), [(0, 2), (0.03, 100)])
def test_lost_samples_are_a_gap_and_jitter_is_none(jitter, n_lost):
    clock, random, chunks = StampedClock(200), np.random.default_rng(0), []
    for numbers in np.split(np.r_[:2005, 2005 + n_lost : 4000 + n_lost], 400):
        stamps = 50 + numbers / 200 + random.uniform(0, jitter)
        chunks += clock.chunks(numbers[None], stamps, False)
    (after,) = (chunk for chunk in chunks if chunk.gap)
    assert (after.samples[0, 0], after.gap) == (2005 + n_lost, pytest.approx(n_lost / 200))
    assert chunks[-1].origin == pytest.approx(50, abs=jitter + 1e-9)


def test_an_lsl_stream_is_read_published_and_resumed(decoder, start, capsys):
    assert "ResolveScope = machine" in Path(os.environ["LSLAPICFG"]).read_text()
    import pylsl

    name, values, heard, origin = f"it's {uuid.uuid4().hex}", signal(4), [], pylsl.local_clock()

    def send(first, last, unit, scale):
        info = pylsl.StreamInfo(name, "EEG", 9, 200, source_id=name)
        info.set_channel_labels([*CHANNELS, "Trigger"])
        info.set_channel_units(unit)
        outlet = pylsl.StreamOutlet(info)
        assert outlet.wait_for_consumers(30)
        if not first:
            (found,) = pylsl.resolve_byprop("name", name[5:], timeout=30)
            (inlet := pylsl.StreamInlet(found)).open_stream(30)
            inlets.append(inlet)
            for onset, _, code in EVENTS:
                cues.push_sample([code], origin + onset)
            time.sleep(0.2)
        samples = np.vstack([values * scale, values[:1]]).T[first:last]
        outlet.push_chunk(samples.astype("f4", order="C"), origin + (last - 1) / 200)
        while len(heard) < (3 if not first else 8) and (got := inlets[0].pull_sample(30))[0]:
            heard.append(got)

    def amplifier():
        send(0, 2000, "microvolts", 1)
        send(2400, 5200, "0", 1e-6)

    cues, inlets = (
        pylsl.StreamOutlet(pylsl.StreamInfo(f"{name} cues", "Markers", 1, 0, "string", name)),
        [],
    )
    (sender := threading.Thread(target=amplifier)).start()
    keys = {"name": name, "marker": f"{name} cues", "publish": name[5:], "seconds": 60}
    session = evenband.stream(decoder, **keys)
    rows = pd.DataFrame(next(session) for _ in EVENTS)
    sender.join()
    session.close()
    assert rows["prediction"].tolist() == [*LABELS[:3], "no command", *LABELS[4:]]
    np.testing.assert_allclose(rows["time"] - origin, [e[0] + 2.5 for e in EVENTS], atol=0.01)
    np.testing.assert_allclose([stamp for _, stamp in heard], rows["time"])
    assert [sample[0] for sample, _ in heard] == [0, 1, 0, -1, 0, 1, 0, 1]
    np.testing.assert_allclose([sample[1:] for sample, _ in heard], rows[P], atol=1e-6)
    assert "is back" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--replay nowhere.edf", "does not exist"),
        ("--stride 0", "--marker"),
        ("--name nobody --seconds 0.2", "Did not find the LSL stream 'nobody'"),
        ("--out rows.csv", ".jsonl"),
    ],
)
def test_mistakes_are_named(folder, capsys, line, said):
    with pytest.raises(SystemExit):
        main(["stream", "--model", str(folder), *line.split()])
    assert said in capsys.readouterr().err
