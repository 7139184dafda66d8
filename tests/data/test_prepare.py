import errno
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from data.eeg_files import write_edf, write_edfs

from evenband.api.data import inspect, load_windows, prepare
from evenband.data.opening import open_corpus
from evenband.errors import EvenbandError
from evenband.recordings import preprocess as preprocessing

BY_NAME = {"pattern": "{subject}_{label}.edf"}


@pytest.fixture
def eeg(tmp_path):
    return write_edfs(tmp_path / "eeg", "a_x.edf", "b_y.edf", "c_x.edf")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def read(monkeypatch):
    """The names of the files that are preprocessed."""
    names, real = [], preprocessing.preprocess

    def spy(source, options, destination):
        names.append(source.name)
        return real(source, options, destination)

    monkeypatch.setattr(preprocessing, "preprocess", spy)
    return names


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_any_number_of_jobs_gives_the_same_bytes(eeg, tmp_path):
    prepare(eeg, out=tmp_path / "one", jobs=1)
    prepare(eeg, out=tmp_path / "two", jobs=2)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


def test_only_what_changed_is_redone(eeg, out, read):
    before = prepare(eeg, out=out)
    assert prepare(eeg, out=out) == before
    assert len(read) == 3
    old = (eeg / "a_x.edf").stat()
    write_edf(eeg / "a_x.edf", 10)
    os.utime(eeg / "a_x.edf", ns=(old.st_atime_ns, old.st_mtime_ns))  # as `cp -p` would
    write_edf(eeg / "d_y.edf", 11)
    (eeg / "b_y.edf").unlink()
    after = prepare(eeg, out=out)
    assert read[3:] == ["a_x.edf", "d_y.edf"]
    assert len(list(out.rglob("*.npy"))) == 3
    assert before["fingerprint"] != after["fingerprint"] == open_corpus(eeg).fingerprint


def test_a_killed_run_resumes(eeg, out, read):
    code = """
import os, sys
from evenband.api.data import prepare
from evenband.recordings import preprocess as module
real = module.preprocess
def die_while_writing(source, options, destination):
    if source.name == "b_y.edf":
        destination.write_bytes(b"half")
        os._exit(9)
    return real(source, options, destination)
module.preprocess = die_while_writing
prepare(sys.argv[1], out=sys.argv[2])
"""
    assert python(code, eeg, out).wait() == 9
    with pytest.raises(EvenbandError, match="not finished"):
        open_corpus(out)
    prepare(eeg, out=out)
    assert read == ["b_y.edf", "c_x.edf"]
    prepare(eeg, out=out.with_name("unbroken"))
    assert contents(out) == contents(out.with_name("unbroken"))


def test_a_full_disk_loses_nothing(eeg, out, read, monkeypatch):
    before = prepare(eeg, out=out)
    write_edf(eeg / "a_x.edf", 10)
    write_edf(eeg / "d_y.edf", 11)
    real = preprocessing.preprocess

    def no_room_for_the_last(source, options, destination):
        if source.name == "d_y.edf":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(source, options, destination)

    with monkeypatch.context() as patch:
        patch.setattr(preprocessing, "preprocess", no_room_for_the_last)
        with pytest.raises(EvenbandError, match="is full"):
            prepare(eeg, out=out)
    assert open_corpus(out).fingerprint == before["fingerprint"]
    assert len(load_windows(out)) == 9
    assert prepare(eeg, out=out)["n_recordings"] == 4
    assert read[3:] == ["a_x.edf", "d_y.edf"]


def test_a_damaged_signal_is_named_and_mended(eeg, out, read):
    prepare(eeg, out=out)
    signal = next(out.rglob("*.npy"))
    signal.write_bytes(signal.read_bytes()[:1000])
    with pytest.raises(EvenbandError, match="missing or damaged"):
        load_windows(out)
    prepare(eeg, out=out)
    assert (len(read), len(load_windows(out))) == (4, 9)


def test_two_processes_share_the_cache(eeg, tmp_path, monkeypatch, read):
    monkeypatch.setenv("EVENBAND_CACHE", str(tmp_path / "cache"))
    untouched = contents(eeg)
    code = "import sys, evenband.api.data as d; assert len(d.load_windows(sys.argv[1])) == 9"
    assert [process.wait() for process in [python(code, eeg), python(code, eeg)]] == [0, 0]
    assert len(load_windows(eeg)) == 9
    assert (read, len(list((tmp_path / "cache").rglob("*.npy")))) == ([], 3)
    assert contents(eeg) == untouched


def test_the_cache_follows_a_changed_file_and_drops_the_old_signal(eeg, monkeypatch):
    monkeypatch.setenv("EVENBAND_CACHE", str(eeg / "cache"))
    before = load_windows(eeg).X
    write_edf(eeg / "c_x.edf", 10)
    after = load_windows(eeg).X
    assert (before == after).all(axis=(1, 2)).tolist() == [True] * 6 + [False] * 3
    assert len(list(eeg.rglob("*.npy"))) == 3


def test_one_bad_file_does_not_stop_the_rest(eeg, out, capsys):
    (eeg / "d_y.edf").write_bytes(b"not EEG")
    (eeg / "e_y.edf").symlink_to("nowhere")
    (eeg / "loop").symlink_to(eeg)
    (eeg / "f.xdf").write_bytes(b"XDF:")
    write_edf(eeg / os.fsdecode(b"m\xfcller.edf"), 10)
    summary = prepare(eeg, out=out)
    assert summary["n_recordings"] == 4
    assert [entry["recording"] for entry in summary["skipped"]] == ["d_y.edf", "e_y.edf", "f.xdf"]
    capsys.readouterr()
    open_corpus(out)
    assert "Skipped d_y.edf" in capsys.readouterr().err


def test_inspect_foretells_prepare_and_keeps_nothing(tmp_path, out, monkeypatch):
    monkeypatch.setenv("EVENBAND_CACHE", str(tmp_path / "cache"))
    path = write_edf(tmp_path / "eeg" / "a.edf", 0, unit="V")
    (verdict,) = inspect(path)["recordings"]
    assert verdict["status"] == "skipped"
    with pytest.raises(EvenbandError, match="no recording is usable") as error:
        prepare(path, out=out)
    assert verdict["reason"] in str(error.value)

    found = json.loads(json.dumps(inspect(path, unit="uV"), allow_nan=False))
    expected = {"path": "a.edf", "status": "ok", "sfreq": 200, "channels": ["C3", "C4", "Pz"]}
    assert found["recordings"][0].items() >= expected.items()
    prepare(path, out=out, unit="uV")
    assert found["estimate"]["disk_bytes"] == np.load(next(out.rglob("*.npy"))).nbytes
    assert inspect(out)["recordings"] == found["recordings"]
    assert not (tmp_path / "cache").exists()


def test_a_corpus_stands_alone(eeg, out, tmp_path):
    (eeg / "t.csv").write_text("subject,sex,hand\na,f,l\nb,m,l\nc,m,r\n")
    summary = prepare(eeg, out=out, table=eeg / "t.csv", label="sex", covariates="hand", **BY_NAME)
    shutil.rmtree(eeg)
    moved = out.rename(tmp_path / "moved")
    assert open_corpus(moved).fingerprint == summary["fingerprint"]
    assert load_windows(moved, label="hand", window=12).y.tolist() == ["l", "l", "r"]
    with pytest.raises(EvenbandError, match="was prepared with band"):
        open_corpus(moved, band=(1, 40))
    code = (
        "import sys, evenband.api.data as d; d.load_windows(sys.argv[1]);"
        "assert not {'mne', 'edfio', 'torch'} & set(sys.modules)"
    )
    assert python(code, moved).wait() == 0


def test_other_results_need_overwrite_which_spares_other_files(eeg, out):
    prepare(eeg, out=out)
    (out / "signals" / "mine.npy").write_text("mine")
    with pytest.raises(EvenbandError, match="--overwrite"):
        prepare(eeg, out=out, band=(1, 40))
    prepare(eeg, out=out, band=(1, 40), overwrite=True)
    assert open_corpus(out).task.band == (1, 40)
    assert len(list(out.rglob("*.npy"))) == 4


def test_a_newer_format_is_refused(eeg, out):
    prepare(eeg, out=out)
    manifest = json.loads((out / "corpus.json").read_text())
    (out / "corpus.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(EvenbandError, match="format 99"):
        open_corpus(out)
