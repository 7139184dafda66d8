import pytest
from data.eeg_files import write_edf, write_edfs

from evenband.api.data import prepare
from evenband.data.cutting import all_windows, labelled_windows
from evenband.data.opening import open_corpora, open_corpus
from evenband.errors import EvenbandError

BY_NAME = {"pattern": "{subject}_{label}_*.edf"}


def test_copies_with_other_bytes_count_once(tmp_path, capsys):
    write_edfs(tmp_path, "a_x_1.edf", "b_y_1.edf")
    write_edf(tmp_path / "a_x_2.edf", 0, patient="Anonymised", events=[(1, None, "note")])
    corpus = open_corpus(tmp_path, **BY_NAME)
    assert corpus.recordings["recording"].tolist() == ["a_x_1.edf", "b_y_1.edf"]
    assert not corpus.recordings["contested"].any()
    assert (len(labelled_windows(corpus)), len(all_windows(corpus))) == (6, 9)
    assert "a_x_1.edf = a_x_2.edf" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "subjects"), [("c_x_1.edf", ("a", "c")), ("a_y_1.edf", ("a",))])
def test_a_recording_filed_twice_is_not_scored(tmp_path, name, subjects):
    write_edfs(tmp_path, "a_x_1.edf", "b_y_1.edf")
    write_edf(tmp_path / name, 0)
    corpus = open_corpus(tmp_path, **BY_NAME)
    assert corpus.recordings.loc[0, ["contested", "subjects"]].tolist() == [True, subjects]
    assert set(labelled_windows(corpus).table["subject"]) == {"b"}
    assert corpus.summary()["copies"][0]["files"] == ["a_x_1.edf", name]


def test_the_copy_with_events_counts_unless_another_disagrees(tmp_path):
    write_edf(tmp_path / "a.edf", 0)
    write_edf(tmp_path / "b.edf", 0, events=[(1, None, "left")])
    assert len(labelled_windows(open_corpus(tmp_path, label="events"))) == 1
    write_edf(tmp_path / "c.edf", 0, events=[(1, None, "right")])
    assert open_corpus(tmp_path, label="events").recordings["contested"].all()


def test_a_copy_in_another_dataset_stays_with_the_one_that_has_a_test_group(tmp_path):
    write_edfs(tmp_path / "archive", "1.edf", "2.edf")
    write_edfs(tmp_path / "study", "a.edf")
    (tmp_path / "study.toml").write_text('data = "study"\nsplit = "holdout"')
    prepare([tmp_path / "archive", tmp_path / "study.toml"], out=tmp_path / "corpus")
    archive, study = open_corpora([tmp_path / "corpus"])
    assert archive.recordings["recording"].tolist() == ["2.edf"]
    assert study.recordings["recording"].tolist() == ["a.edf"]
    with pytest.raises(EvenbandError, match="differ in split"):
        open_corpus(tmp_path / "corpus")


def test_shards_together_are_the_whole_dataset(tmp_path):
    eeg = write_edfs(tmp_path / "eeg", "a_x_1.edf", "a_x_2.edf", "b_y_1.edf")
    write_edf(eeg / "c_y_2.edf", 2)
    shards = [tmp_path / "2", tmp_path / "1"]
    for shard in shards:
        prepare(eeg, out=shard, pattern=f"{{subject}}_{{label}}_{shard.name}.edf")
    whole, joined = open_corpus(eeg, **BY_NAME), open_corpus(shards)
    assert joined.summary() == whole.summary()
    assert joined.origins == whole.origins
    assert (joined.read(1, 5, 50) == whole.read(1, 5, 50)).all()
    assert [corpus.fingerprint for corpus in open_corpora(shards)] == [whole.fingerprint]
