"""Event tables, hypnograms and annotation files."""

from datetime import UTC, date, datetime, time

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from recordings.writers import PLAIN, Signal, onsets, read, spans, write_edf

import evenband
from evenband import EvenbandError
from evenband.recordings.formats import is_recording

SILENT = Signal(events=())
START = datetime(2020, 3, 1, 23, 59, 50, tzinfo=UTC)
EXPECTED = [(2.5, 4, "a"), (12, 2, "b")]


def dated_edf(path, signal=SILENT, start=time(23, 59, 50)):
    return write_edf(
        path, signal, starttime=start, recording=edfio.Recording(startdate=date(2020, 3, 1))
    )


@pytest.fixture
def with_events(tmp_path):
    def opened(text, name="e.csv", signal=SILENT, **options):
        (tmp_path / name).write_text(text)
        assert not is_recording(tmp_path / name)
        return read(dated_edf(tmp_path / "a.edf", signal), events=name, **options)[0]

    return opened


@pytest.mark.parametrize(
    "text",
    [
        "Onset (s),Duration [s],Annotation\n2.5,4,a\n12,2,b\n",
        "start_ms,end_ms,condition\n2500,6500,a\n12000,14000,b\n",
        "onset,duration_ms,event_type\n2.5,4000,a\n12,2000,b\n",
        "Onset (ms),Duration,Label\n2500,4000,a\n12000,2000,b\n",
        "Seizure start,Seizure end,Type\n2.5,6.5,a\n12,14,b\n",
        "onset,offset,class\n2.5,6.5,a\n12,14,b\n",
        "start_sample,stop_sample,label\n625,1625,a\n3000,3500,b\n",
        "sample,duration,value\n625,4,a\n3000,2,b\n",
        "type,latency,duration\na,626,1000\nb,3001,500\n",
        "onset,duration,sample,trial_type\n2,4,625,a\n12,2,3000,b\n",
        "onset,duration,sample,trial_type\nn/a,4,625,a\n12,2,3000,b\n",
        "onset,duration,sample,trial_type\n2.5,4,626,a\n12,2,3001,b\n",
        "onset,duration,sample,trial_type\n2.5,4,2500,a\n12,2,12000,b\n",
        "start,end,label\n23:59:52.5,23:59:56.5,a\n00:00:02,00:00:04,b\n",
        "start,duration,label\n11:59:52.5 PM,00:00:04,a\n12:00:02 AM,00:00:02,b\n",
        "elapsed time,duration,label\n00:00:02.5,4,a\n00:00:12,2,b\n",
        "start,end,label\n0:02.5,0:06.5,a\n0:12,0:14,b\n",
        "onset,duration,label\n2020-03-01T23:59:52.5Z,4,a\n2020-03-02 00:00:02,2,b\n",
        "onset,duration,label\n01/03/2020 23:59:52.5,4,a\n02/03/2020 00:00:02,2,b\n",
        "onset,duration,label\n3/1/2020 11:59:52.5 PM,4,a\n3/2/2020 12:00:02 AM,2,b\n",
        "onset,duration,label\n1985-01-01 23:59:52.5,4,a\n1985-01-02 00:00:02,2,b\n",
        "date,time,duration,label\n01.03.2020,23:59:52.5,4,a\n02.03.2020,00:00:02,2,b\n",
        f"timestamp,duration,label\n{START.timestamp() + 2.5},4,a\n{START.timestamp() + 12},2,b\n",
        "Date, Time, Recording onset, Duration, Annotation\n"
        "01.01.01, 23.59.52, 2.5, 4, a\n02.01.01, 00.00.02, 12, 2, b\n",
        "Export\nStart time:\t23:59:50\n\nSleep Stage\tTime [hh:mm:ss]\tEvent\tDuration[s]\n"
        "W\t23.59.52.5\ta\t4\nW\t00.00.02\tb\t2\n",
    ],
)
def test_headers_and_times_as_labs_write_them(with_events, text):
    np.testing.assert_equal([tuple(event) for event in with_events(text).events], EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,label\n10:15:00,a\n", "lasts 20 s from 2020-03-01 23:59:50"),
        ("time,label\n00:00:05,a\n", "in two ways"),
        ("time,label\n23:59:55,a\n7,b\n", "'7' as a time"),
        ("onset,label\n10,a\n2500,b\n4000,a\n", "`onset_ms` or `onset_samples`"),
        ("when,label\n5,a\n", "no `onset` column"),
        ("2.5,4,a\n12,2,b\n", "no `onset` column"),
    ],
)
def test_times_that_are_unclear_are_refused(with_events, text, message):
    with pytest.raises(EvenbandError, match=message):
        with_events(text)


@pytest.mark.parametrize(("step", "milliseconds"), [(5, 4000), (1, 100)])
def test_durations_that_cannot_be_seconds(with_events, step, milliseconds):
    rows = "".join(f"{onset},{milliseconds},a\n" for onset in range(0, 20, step))
    recording = with_events("onset,duration,label\n" + rows)
    assert {event.duration for event in recording.events} == {0}
    assert "cannot be seconds" in recording.notes[0]


def test_a_last_event_may_outlast_the_recording(with_events):
    events = with_events("onset,duration,label\n0,10,a\n10,100,b\n").events
    assert events == [(0, 10, "a"), (10, 100, "b")]


def test_rows_without_a_name_are_no_class(with_events):
    recording = with_events("onset\tduration\ttrial_type\n2\tn/a\ta\n5\t1\tn/a\n", "e.tsv")
    assert recording.events == [(2, 0, "a")]
    assert recording.notes == ["1 of its 2 events have no name in e.tsv"]


def test_an_event_table_that_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "e.csv").write_bytes("onset,label\n2,éveil\n".encode("cp1252"))
    with pytest.raises(EvenbandError, match="not UTF-8"):
        read(write_edf(tmp_path / "a.edf"), events="e.csv")


def test_a_sidecar_of_bad_spans_alone_hides_no_events(tmp_path):
    (tmp_path / "sub-1_events.tsv").write_text("onset\tduration\ttrial_type\n5\t2\tBAD_move\n")
    recording, _ = read(write_edf(tmp_path / "sub-1_eeg.edf"))
    assert (len(recording.events), spans(recording)) == (3, [(0, 5), (7, 20)])


@pytest.mark.parametrize(
    "names",
    [("s1/a.edf", "s2/a.edf", "b"), ("C:\\eeg\\S1\\A.EDF", "./s2/a", "/old/place/s2/b.edf")],
)
def test_one_table_serves_every_folder(tmp_path, names):
    for seed, name in enumerate(["s1/a.edf", "s2/a.edf", "s2/b.edf", "s2/c.edf"]):
        write_edf(tmp_path / name, Signal(events=(), seconds=20 + seed))
    rows = "".join(f"{name},{onset},x\n" for onset, name in enumerate(names))
    (tmp_path / "all.csv").write_text("File name,start,label\n" + rows)
    table = evenband.load_windows(tmp_path, label="events", events="all.csv").table
    assert table[["recording", "onset"]].to_numpy().tolist() == [
        ["s1/a.edf", 0],
        ["s2/a.edf", 1],
        ["s2/b.edf", 2],
    ]
    (tmp_path / "all.csv").write_text("file,start,label\na.edf,1,x\n")
    with pytest.raises(EvenbandError, match="several folders"):
        read(tmp_path / "s1/a.edf", events="all.csv")


def test_nobody_gets_another_subjects_events(with_events):
    assert onsets(with_events("subject,onset,label\nb,1,x\na,2,y\n")) == [(2, "y")]
    recording = with_events("subject,onset,label\n7,1,x\n8,2,y\n")
    assert (recording.events, "no row" in recording.notes[0]) == ([], True)


@pytest.mark.parametrize("suffix", ["-annot.fif", ".csv", ".txt"])
@pytest.mark.parametrize("meas_date", [None, START])
def test_annotations_of_a_cropped_fif(tmp_path, suffix, meas_date):
    raw = SILENT.raw().set_meas_date(meas_date)
    raw.set_annotations(mne.Annotations([7.5, 17], [4, 2], ["a", "b"])).crop(5)
    raw.annotations.save(tmp_path / f"x{suffix}", verbose="error")
    raw.set_annotations(None).save(tmp_path / "x_raw.fif", verbose="error")
    assert read(tmp_path / "x_raw.fif", events=f"x{suffix}")[0].events == EXPECTED


def test_annotations_made_by_hand_count_from_the_crop(tmp_path):
    SILENT.raw().crop(5).save(tmp_path / "x_raw.fif", verbose="error")
    mne.Annotations([2.5, 12], [4, 2], ["a", "b"]).save(tmp_path / "x-annot.fif", verbose="error")
    assert read(tmp_path / "x_raw.fif")[0].events == EXPECTED


def test_timestamps_beside_a_signal_table(tmp_path):
    frame = SILENT.frame()
    frame.assign(time=1.7e9 + frame["time"]).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "e.csv").write_text("timestamp,marker\n1700000002500,go\n")
    assert onsets(read(tmp_path / "a.csv", events="e.csv")[0]) == [(2.5, "go")]


NIGHT = Signal(names=("C3",), sfreq=70, seconds=370, events=())
STAGES = list("001122223355")


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(STAGES),
        "Scored by AB\n\nHypnogram\n" + "\n\n".join(STAGES) + "\n\n",
        "stage\n" + "\n".join(f"{stage}.0" for stage in STAGES),
        "\n".join(f"{int(stage):.18e}" for stage in STAGES),
        "Epoch;Sleep stage\n" + "".join(f"{n};{stage}\n" for n, stage in enumerate(STAGES, 1)),
        "onset,stage\n" + "".join(f"{30 * n},{stage}\n" for n, stage in enumerate(STAGES)),
    ],
)
def test_a_stage_for_each_epoch(with_events, text):
    events = with_events(text, "h.txt", NIGHT).events
    assert events == [(30 * n, 30, stage) for n, stage in enumerate(STAGES)]


def test_unscored_epochs_keep_their_place(with_events):
    events = with_events("W\n" * 5 + "\n?\n" + "REM\n" * 5, "h.txt", NIGHT).events
    assert events[4:7] == [(120, 30, "W"), (180, 30, "?"), (210, 30, "REM")]


def test_the_length_of_an_epoch_comes_from_the_recording(with_events):
    recording = with_events("0\n" * 9 + "2\n" * 9, "h.txt", NIGHT)
    assert (recording.events[-1], "20 s" in recording.notes[0]) == ((340, 20, "2"), True)
    with pytest.raises(EvenbandError, match="50 stages"):
        with_events("0\n2\n" * 25, "h.txt", NIGHT)


def test_the_xml_of_sleep_archives(tmp_path, with_events):
    row = "<ScoredEvent><{0}>{1}</{0}><Start>{2}</Start><Duration>{3}</Duration></ScoredEvent>"
    scored = [("Recording Start Time", 0, 370), ("Wake|0", 0, 60), ("Stage 2 sleep|2", 60, 90)]
    rows = "".join(row.format("EventConcept", *event) for event in scored)
    write_edf(tmp_path / "night/n.edf", NIGHT)
    (tmp_path / "night/n-nsrr.xml").write_text(f"<A><ScoredEvents>{rows}</ScoredEvents></A>")
    keys = {"label": "events", "window": 30, "classes": {"wake": "W", 2: "N2"}}
    assert evenband.load_windows(tmp_path / "night", **keys).y.tolist() == ["W"] * 2 + ["N2"] * 3

    stages = "<SleepStages><SleepStage>0</SleepStage><SleepStage>5</SleepStage></SleepStages>"
    rows = f"<ScoredEvents>{row.format('Name', 'Arousal', 3.5, 4)}</ScoredEvents>"
    text = f"<CMPStudyConfig><EpochLength>20</EpochLength>{rows}{stages}</CMPStudyConfig>"
    events = with_events(text, "p.xml", NIGHT).events
    assert events == [(0, 20, "0"), (3.5, 4, "Arousal"), (20, 20, "5")]
    for text, message in (("<a><b/></a>", "no `ScoredEvents`"), ("<a>", "not valid XML")):
        with pytest.raises(EvenbandError, match=message):
            with_events(text, "p.xml")


@pytest.mark.parametrize(
    ("column", "beside", "names"),
    [
        ("Elements", None, ["/Marker/1", "/Marker/2"]),
        ("Marker", None, [1, 2]),
        ("Marker", 0, [1, 2]),
    ],
)
def test_markers_on_rows_of_their_own(tmp_path, column, beside, names):
    frame = PLAIN.frame().drop(columns="marker").assign(**{column: beside})
    marks = pd.DataFrame({"time": [0, 4, 4], column: [names[0], *names]}, [-1, 999.5, 999.5])
    pd.concat([frame, marks]).sort_index(kind="stable").to_csv(tmp_path / "a.csv", index=False)
    recording, values = read(tmp_path / "a.csv")
    assert onsets(recording) == [(0, str(names[0])), (4, str(names[0])), (4, str(names[1]))]
    assert (spans(recording), len(values)) == ([(0, 20)], 3)
