import shutil
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from decoding.flicker import CHANNELS, CLASSES, EVENTS, LABELS, SECONDS, signal, write

import evenband
from evenband import EvenbandError

P = ["p_slow", "p_fast"]


def test_another_rate_order_spelling_and_format(averaged, tmp_path):
    info = mne.create_info([name.upper() for name in CHANNELS[::-1]], 512, "eeg")
    raw = mne.io.RawArray(1e-6 * signal(7, 512)[::-1], info, verbose="error")
    raw.set_annotations(mne.Annotations(*zip(*EVENTS, strict=True)))
    raw.save(tmp_path / "new_raw.fif", verbose="error")
    for data in (tmp_path / "new_raw.fif", raw):
        rows = evenband.predict(data, averaged)
        assert list(rows["prediction"]) == list(rows["label"]) == LABELS
        assert list(rows["onset"]) == [onset + 0.5 for onset, _, _ in EVENTS]


def test_each_file_gets_its_own_windows_and_none_is_lost(decoder, tmp_path, capsys):
    write(tmp_path / "cued.edf", 5)
    shutil.copy(tmp_path / "cued.edf", tmp_path / "copy.edf")
    write(tmp_path / "free.edf", 6, events=[(2, 0, "cough")])
    write(tmp_path / "short.edf", signal(10)[:, :200], events=[])
    write(tmp_path / "seven.edf", 7, CHANNELS[:7])
    write(tmp_path / "two.edf", 8, CHANNELS[:2])
    loud = signal(9)
    loud[2, 400:420] = 5000
    write(tmp_path / "loud.edf", loud)
    rows = evenband.predict(tmp_path, decoder)
    files = dict(list(rows.groupby("recording")))
    assert np.allclose(files["copy.edf"][P], files["cued.edf"][P], atol=0.01)
    assert list(files["free.edf"]["onset"]) == list(range(0, SECONDS, 2))
    assert files["free.edf"]["label"].isna().all()
    assert list(files["loud.edf"]["rejected"]) == [True] + [False] * 7
    assert set(files["seven.edf"]["missing_channels"]) == {"Oz"}
    assert np.allclose(rows[P].sum(axis=1), 1)
    assert rows.attrs["refused"].keys() == {"two.edf", "short.edf"}
    said = capsys.readouterr().err
    assert "two.edf lacks 6 of the model's 8 channels: Pz, Cz" in said
    assert "None of the decoder's events (1, 2) is in free.edf" in said
    with pytest.raises(EvenbandError, match=r"two\.edf lacks 6"):
        evenband.predict(tmp_path / "two.edf", decoder)


def test_a_larger_cap_leaves_the_average_reference_as_it_was(averaged, tmp_path):
    values = signal(4, n_channels=10)
    values[8:] *= 8
    values[9, 400:420] = 5000
    names = (*CHANNELS, "Fp1", "Fp2")
    expected = evenband.predict(write(tmp_path / "same.edf", values[:8]), averaged)
    larger = write(tmp_path / "larger.edf", values, names)
    rows = evenband.predict(larger, averaged)
    assert np.allclose(rows[P], expected[P], atol=1e-5)
    assert not rows["rejected"].any()
    evenband.prepare(larger, out=tmp_path / "corpus", reference="average", band=(2, 40))
    assert np.allclose(evenband.predict(tmp_path / "corpus", averaged)[P], expected[P], atol=1e-4)


def test_a_smaller_cap_is_flagged_or_refused_under_an_average_reference(averaged, tmp_path):
    rows = evenband.predict(write(tmp_path / "seven.edf", 4, CHANNELS[:7]), averaged)
    assert list(rows["prediction"]) == LABELS
    assert set(rows["missing_channels"]) == {"Oz"}
    with pytest.raises(EvenbandError, match="average reference: C4, Fz, Oz"):
        evenband.predict(write(tmp_path / "five.edf", 4, CHANNELS[:5]), averaged)


def test_the_decoders_preprocessing_wins(decoder, tmp_path):
    new = write(tmp_path / "eeg" / "P9.edf", 4)
    task = tmp_path / "task.toml"
    task.write_text(
        'data = "eeg"\npattern = "{subject}.edf"\n'
        'band = [8, 12]\nreference = "average"\nwindow = 1\noffset = 0\n'
    )
    rows, expected = evenband.predict(task, decoder), evenband.predict(new, decoder)
    assert rows[["onset", *P]].equals(expected[["onset", *P]])
    assert set(rows["subject"]) == {"P9"}
    assert expected["subject"].isna().all()
    assert evenband.predict(new, decoder, offset=0)["onset"][0] == 1
    with pytest.raises(EvenbandError, match="fitted with window = 2"):
        evenband.predict(new, decoder, window=1)
    evenband.prepare(task, out=tmp_path / "corpus")
    with pytest.raises(EvenbandError, match="was prepared with band"):
        evenband.predict(tmp_path / "corpus", decoder)


def write_csv(path, seed, marked=True):
    table = pd.DataFrame(signal(seed, n_channels=2).T / 1000, columns=["A1", "A2"])
    if marked:
        table["cue"] = 0
        table.loc[[onset * 200 for onset, _, _ in EVENTS], "cue"] = [int(e[2]) for e in EVENTS]
    path.parent.mkdir(exist_ok=True)
    table.to_csv(path, index=False)
    return path


def test_marker_and_rename_are_inherited_where_they_apply_and_the_unit_never(tmp_path):
    for seed in (0, 1):
        write_csv(tmp_path / "train" / f"{seed}.csv", seed)
    of_files, decoder = {"sfreq": 200, "unit": "mV"}, tmp_path / "decoder"
    keys = {"marker": "cue", "rename": {"A1": "O1", "A2": "O2"}, "label": "events", "window": 2}
    keys |= {"classes": CLASSES, "split": "recording"}
    evenband.fit(tmp_path / "train", "bandpower", out=decoder, **of_files, **keys)

    cued = write_csv(tmp_path / "new" / "cued.csv", 2)
    write_csv(tmp_path / "new" / "free.csv", 3, marked=False)
    rows = evenband.predict(tmp_path / "new", decoder, **of_files)
    assert rows["recording"].value_counts().to_dict() == {"cued.csv": 8, "free.csv": SECONDS // 2}
    assert list(rows["prediction"][:8]) == LABELS
    # Here A1 is an ear lobe, and O1 has its own name.
    ears_first = write(tmp_path / "ear.edf", signal(4)[[2, 0, 1]], ("A1", "EEG O1", "EEG O2"))
    assert list(evenband.predict(ears_first, decoder)["prediction"]) == LABELS
    with pytest.raises(EvenbandError, match="sfreq"):
        evenband.predict(cued, decoder)
    with pytest.raises(EvenbandError, match="part of the data"):
        evenband.predict(cued, decoder, out=cued, overwrite=True, **of_files)


def test_labels_of_whole_files_are_inherited_only_where_there_are_some(tmp_path):
    for seed, name in enumerate("abcd"):
        write(tmp_path / "eeg" / f"{name}.edf", seed, CHANNELS[:2])
    table = tmp_path / "people.csv"
    table.write_text("subject,group\na,0\nb,1\nc,0\nd,1\n")
    keys, decoder = {"pattern": "{subject}.edf", "table": table}, tmp_path / "decoder"
    labels = {"label": "group", "classes": {0: "well", 1: "=ill"}}
    evenband.fit(tmp_path / "eeg", "bandpower", out=decoder, folds=2, **keys, **labels)
    assert "label" not in evenband.predict(tmp_path / "eeg", decoder)
    evenband.predict(tmp_path / "eeg", decoder, out=tmp_path / "rows.csv", **keys)
    assert list(pd.read_csv(tmp_path / "rows.csv")["label"].unique()) == ["well", "'=ill"]
    named = write(tmp_path / "named" / "well.edf", 5, CHANNELS[:2])
    assert set(evenband.predict(named, decoder, pattern="{label}.edf")["label"]) == {"well"}


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_only_the_same_call_may_find_its_file(study, decoder, averaged, tmp_path, name):
    out, read = tmp_path / name, pd.read_csv if name.endswith("csv") else pd.read_parquet
    for _ in range(2):
        rows = evenband.predict(study, decoder, out=out)
    with pytest.raises(EvenbandError, match="--overwrite"):
        evenband.predict(study, averaged, out=out)
    assert np.allclose(read(out)[P], rows[P])
    rows = evenband.predict(study, averaged, out=out, overwrite=True)
    assert np.allclose(read(out)[P], rows[P])
    out.write_text("edited since")
    with pytest.raises(EvenbandError, match="--overwrite"):
        evenband.predict(study, averaged, out=out)


def test_a_decoder_from_the_hub_needs_only_the_files_asked_for(
    study, decoder, tmp_path, monkeypatch
):
    def download(repository, files, revision):
        assert (repository, revision) == ("lab/flicker", "v1")
        for path in filter(Path.exists, (decoder / name for name in files)):
            shutil.copy(path, tmp_path)
        return tmp_path

    monkeypatch.setattr("evenband.experiment.resolving.download", download)
    assert evenband.predict(study, "hf:lab/flicker@v1").equals(evenband.predict(study, decoder))


def test_mistakes_are_named(study, checkpoint, decoder, tmp_path):
    with pytest.raises(EvenbandError, match="evenband fit"):
        evenband.predict(study, checkpoint)
    with pytest.raises(EvenbandError, match=r"\.csv or \.parquet"):
        evenband.predict(study, decoder, out=tmp_path / "rows.xlsx")
