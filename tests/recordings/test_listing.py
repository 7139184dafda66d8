import errno
import os

import pytest
from recordings.writers import Signal, write_edf

import evenband


def reasons(folder, **keys):
    return {r["path"]: r["reason"] for r in evenband.inspect(folder, **keys)["recordings"]}


@pytest.mark.parametrize("pattern", [None, "{subject}.edf"])
def test_archives_bad_links_and_closed_folders_are_reported_and_hide_nothing(
    tmp_path, monkeypatch, pattern
):
    write_edf(tmp_path / "good.edf")
    for name in ("b.ZIP", "c.tar.xz", "d.edf.gz", "e.7z", "brain.nii.gz", "a_physio.tsv.gz"):
        (tmp_path / name).write_bytes(b"x")
    (tmp_path / "self.edf").symlink_to("self.edf")
    (tmp_path / "unmounted").symlink_to("absent")
    (tmp_path / "v1.closed").mkdir()
    scandir = os.scandir

    def refusing(path):  # permissions do not bind an administrator
        if str(path).endswith("closed"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    found = reasons(tmp_path, pattern=pattern)
    assert found.pop("good.edf") is None
    assert "circle" in found.pop("self.edf")
    assert "absent" in found.pop("unmounted")
    assert "Permission denied" in found.pop("v1.closed")
    assert list(found) == ["b.ZIP", "c.tar.xz", "d.edf.gz", "e.7z"]
    assert all("unpack it" in reason for reason in found.values())


def test_an_archive_troubles_neither_shards_nor_a_label_table(tmp_path):
    for seconds, name in enumerate("ab", 16):
        write_edf(tmp_path / "data" / f"{name}_1.edf", Signal(seconds=seconds))
    (tmp_path / "data/more.zip").write_bytes(b"x")
    (tmp_path / "people.csv").write_text("subject,group\na,x\nb,y\n")
    keys = {"pattern": "{subject}_1.edf", "table": tmp_path / "people.csv", "label": "group"}
    assert evenband.load_windows(tmp_path / "data", **keys).classes == ["x", "y"]
    for name in "ab":
        evenband.prepare(tmp_path / "data", out=tmp_path / name, pattern=f"{name}_*.edf")
    assert len(evenband.load_windows([tmp_path / "a", tmp_path / "b"])) == 8


def test_only_a_folder_in_the_pattern_opens_what_bids_keeps_apart(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    name = "sub-01_task-decode_eeg.edf"
    write_edf(tmp_path / "sub-01/eeg" / name)
    write_edf(tmp_path / "code" / name, Signal(seconds=16))
    assert list(reasons(tmp_path, pattern="**/*_task-decode_eeg.edf")) == [f"sub-01/eeg/{name}"]
    assert list(reasons(tmp_path, pattern="code/*.edf")) == [f"code/{name}"]
