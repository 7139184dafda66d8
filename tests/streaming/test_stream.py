import json
import tracemalloc

import mne
import numpy as np
import pandas as pd
import pytest
from decoding.flicker import CHANNELS, EVENTS, LABELS, TASK, signal, write
from scipy.signal import fftconvolve, lfilter

import evenband
from evenband import EvenbandError

P = ["p_slow", "p_fast"]


def pushed(stream, values, sizes):
    edges = np.cumsum(np.resize(sizes, values.shape[1]))
    chunks = np.split(values, edges[edges < values.shape[1]], axis=1)
    return pd.concat([stream.push(chunk) for chunk in chunks], ignore_index=True)


def at_cues(stream):
    for (onset, _, _), label in zip(EVENTS, LABELS, strict=True):
        stream.mark(onset, label)
    return stream


@pytest.mark.parametrize("sfreq", [128, 200, 500])
def test_rows_are_those_of_predict_sliding(decoder, start, sfreq):
    values = signal(7, sfreq) + 4000
    raw = mne.io.RawArray(values * 1e-6, mne.create_info(CHANNELS, sfreq, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations(*zip(*EVENTS, strict=True)))
    expected = evenband.predict(raw, decoder, slide=True, stride=0.7).drop(columns="label")
    rows = start(sfreq=sfreq, stride=0.7).push(values)
    assert list(rows) == list(expected)
    np.testing.assert_allclose(rows["onset"], expected["onset"])
    np.testing.assert_allclose(rows[P], expected[P], atol=0.02)
    assert rows["p_fast"].min() < 0.4 and rows["p_fast"].max() > 0.6  # noqa: PT018


def test_sliding_labels_the_windows_that_lie_within_an_event(decoder, tmp_path):
    events = [(2, 5, "1"), (7, 4, "2"), (15, 0, "1")]
    file = write(tmp_path / "a.edf", 0, events=events)
    rows = evenband.predict(file, decoder, slide=True, stride=0.5).set_index("onset")["label"]
    expected = dict.fromkeys([*np.arange(2, 5.1, 0.5), 15.5], "slow")
    assert rows.dropna().to_dict() == expected | dict.fromkeys(np.arange(7, 9.1, 0.5), "fast")


def test_chunking_changes_nothing(start):
    values = signal(1, 250)
    values[2, 1000:1010], values[:, 3000], values[4, 4000:4600] = np.nan, np.inf, 7
    whole = start(sfreq=250, stride=1.3).push(values)
    for sizes in ([7], [1, 0, 333, 2500]):
        again = pushed(start(sfreq=250, stride=1.3), values, sizes)
        pd.testing.assert_frame_equal(again, whole, check_exact=True)


def test_the_last_sample_of_a_window_brings_its_answer(start):
    stream, values = start(sfreq=256), signal(1, 256)
    assert len(stream.push(values[:, :511])) == 0
    assert stream.push(values[:, 511:512])["onset"].tolist() == [0]


def test_markers_trigger_windows_early_or_late(decoder, start, tmp_path):
    expected = evenband.predict(write(tmp_path / "a.edf", 5), decoder)
    rows = pushed(at_cues(start(stride=0)), signal(5), [100])
    assert list(rows) == list(expected)
    assert rows["prediction"].tolist() == rows["label"].tolist() == LABELS
    np.testing.assert_allclose(rows[["onset", *P]], expected[["onset", *P]], atol=0.01)
    late = start(stride=0)
    late.push(signal(5))
    again = at_cues(late).push(np.empty((8, 0)))
    assert again["rejected"].tolist() == [True] * 3 + [False] * 5  # the first are forgotten
    np.testing.assert_array_equal(again[P][-3:], rows[P][-3:])


def test_slow_waves_get_the_answer_of_predict_without_their_future(tmp_path):
    """Each class is a shift of the gaze, which returns just after the window."""

    def drifting(seed):
        values = lfilter([1], [1, -0.995], np.random.default_rng(seed).normal(0, 3, (8, 5200)))
        for onset, _, code in EVENTS:
            values[0, 200 * onset + 150 : 200 * onset + 520] += 80 if code == "1" else -80
        return values.round()

    for seed in range(4):
        write(tmp_path / "people" / f"p{seed}.edf", drifting(seed))
    errors = {}
    for name, keys in (("default", {}), ("offline", {"lookahead": True})):
        out = tmp_path / name
        evenband.fit(tmp_path / "people", "waveform", out=out, controls="none", **TASK, **keys)
        rows = at_cues(evenband.Stream(out, sfreq=200, ch_names=CHANNELS, stride=0)).push(
            drifting(9)
        )
        expected = evenband.predict(write(tmp_path / "new.edf", drifting(9)), out)
        errors[name] = np.abs(rows["p_fast"] - expected["p_fast"]).max()
    assert errors["default"] < 0.002 < errors["offline"] / 3


def test_mains_hum_does_not_reach_the_answer(start):
    values = signal(2, 500)
    hum = np.arange(8)[:, None] * 100 * np.sin(2 * np.pi * 50.05 * np.arange(13000) / 500)
    clean, humming = (start(sfreq=500).push(x)[2:] for x in (values, values + hum))
    np.testing.assert_allclose(humming[P], clean[P], atol=0.02)


@pytest.mark.parametrize("fault", [np.nan, np.inf, 0, 30000, "loud"])
def test_a_bad_channel_is_flagged_and_comes_back(start, fault):
    values = signal(3) + 9000
    clean = start().push(values)
    values[3, 1600:2400] = 9000 + 3000 * np.sin(np.arange(800)) if fault == "loud" else fault
    rows = start().push(values)
    assert rows["missing_channels"].tolist() == [""] * 4 + ["Cz"] * 2 + [""] * 7
    assert not rows["rejected"].any()
    np.testing.assert_allclose(rows[P][6:], clean[P][6:], atol=0.02)


def test_no_answer_lies_across_a_gap_and_time_goes_on(start):
    stream, values = start(stride=1), signal(3)
    rows = pd.concat([stream.push(values[:, :1000]), stream.push(values[:, 1000:], gap=3600)])
    assert rows["onset"][rows["rejected"]].tolist() == [4, 5, 3604]
    assert set(rows["prediction"][rows["rejected"]]) == {"no command"}
    assert rows[P][rows["rejected"]].isna().all(axis=None)
    after = rows[rows["onset"] >= 3605]
    np.testing.assert_allclose(after[P], start(stride=1).push(values)[P][5:], atol=0.02)


def test_a_threshold_withholds_doubtful_and_rejected_answers(start):
    values = signal(4)
    values[:, 4000:4010] += 20000 * np.arange(8)[:, None]
    plain = start(stride=0.5).push(values)
    level = plain[P].max(axis=1).median()
    rows = start(stride=0.5, threshold=level).push(values)
    is_withheld = (plain[P].max(axis=1) < level) | plain["rejected"]
    assert plain["rejected"].any()
    assert (
        rows["prediction"].tolist() == plain["prediction"].mask(is_withheld, "no command").tolist()
    )


def test_other_channels_order_and_spelling_change_nothing(start):
    values, names = signal(4), ["ECG", "T7", *(f"EEG {n.upper()}" for n in CHANNELS[:0:-1]), "one"]
    wider = np.vstack([np.full((2, values.shape[1]), np.nan), values[::-1]])
    rows = start(ch_names=names, rename={"one": "O1"}).push(wider)
    np.testing.assert_allclose(rows[P], start().push(values)[P], atol=1e-5)


def test_volts_give_no_command_and_the_remedy(start, capsys):
    assert set(start().push(signal(1) * 1e-6)["prediction"]) == {"no command"}
    assert capsys.readouterr().err.count('set unit = "V"') == 1
    rows = start(unit="V").push(signal(1) * 1e-6)
    np.testing.assert_allclose(rows[P], start().push(signal(1))[P], atol=1e-4)


def test_memory_does_not_grow(start):
    stream, values, sizes = start(stride=26), signal(1), []
    tracemalloc.start()
    for n_chunks in (10, 140):  # an hour in all
        for _ in range(n_chunks):
            stream.push(values)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < values.nbytes


def test_the_onnx_file_says_how_to_make_its_input(folder, start, tmp_path):
    import onnxruntime

    session = onnxruntime.InferenceSession(evenband.export(folder, out=tmp_path / "d.onnx"))
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    live, values = about["live"], signal(6)[:, :2400] + 500
    kept = values[
        [CHANNELS.index(n) for n in about["ch_names"]], -live["n_past"] - live["n_times"] :
    ]
    reach = len(live["filter"]) // 2
    mirrored = np.pad(kept - kept.mean(1, keepdims=True), ((0, 0), (reach, reach)), "symmetric")
    window = fftconvolve(mirrored, [live["filter"]], "valid")[None, :, -live["n_times"] :]
    (found,) = session.run(None, {"signal": window.astype(np.float32)})
    np.testing.assert_allclose(found, start().push(values)[P][-1:], atol=2e-3)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda start: start(ch_names=CHANNELS[:3]), "lacks 5 of the model's 8 channels"),
        (lambda start: start(ch_names=["a", "b"]), "`rename` maps names"),
        (lambda start: start(sfreq=0), "sampling rate is 0"),
        (lambda start: start(stride=-1), "`stride`"),
        (lambda start: start(threshold=80), "from 0 to 1"),
        (lambda start: start(band=(1, 30)), "takes no `band`"),
        (lambda start: start().push(np.zeros((50, 8))), r"as \(8, n_times\)"),
        (lambda start: start().push(np.zeros((8, 5)), gap=-1), "`gap`"),
        (lambda start: start().mark(1), "stride=0"),
    ],
)
def test_mistakes_are_named(start, mistake, said):
    with pytest.raises(EvenbandError, match=said):
        mistake(start)
