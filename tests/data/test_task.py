import subprocess
import sys

import pytest

from evenband.data.names import match_names, name_key
from evenband.data.patterns import path_fields
from evenband.data.task import Task, read_task_keys
from evenband.errors import EvenbandError


def test_paths_are_relative_to_the_task_file(tmp_path):
    path = tmp_path / "task.toml"
    text = 'data = "eeg"\ntable = "a.csv"\nclasses = {1 = "rest"}\nsplit = {test = [7, "S8"]}'
    path.write_text(text, encoding="utf-8-sig")
    task = Task(**read_task_keys(path))
    assert (task.data, task.table) == (tmp_path / "eeg", tmp_path / "a.csv")
    assert task.classes == {"1": "rest"}
    assert task.split.test == ["7", "S8"]
    assert "window" not in task.updated({"stride": 1}).model_fields_set


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('data = "."\nwindw = 2', "`windw` is not a known key"),
        ('data = "."\nwindow = 0', "`window`"),
        ('data = "."\nsplit = "random"', "'holdout' or lists"),
        ('data = "."\npattern = "{person}.edf"', "{person} is no field"),
        ('data = "."\npattern = "S{subject}*.edf"', "where {subject} ends"),
        ('data = "."\nclasses = {1.5 = "a"}', "in quotes"),
        ("window = 2", "names no recordings"),
        ("data = eeg", "not valid TOML"),
    ],
)
def test_a_faulty_task_file_is_explained(tmp_path, text, message):
    (tmp_path / "task.toml").write_text(text)
    with pytest.raises(EvenbandError, match=r"task\.toml") as error:
        read_task_keys(tmp_path / "task.toml")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("pattern", "path", "fields"),
    [
        ("S{subject}_{label}.edf", "S01_eyes_open.EDF", {"subject": "01", "label": "eyes_open"}),
        ("{label}_{subject}.edf", "eyes_open_01.edf", {"subject": "01", "label": "eyes_open"}),
        ("{subject}/rec-[1].edf", "a/rec-[1].edf", {"subject": "a"}),
        ("{subject}/rec-[1].edf", "a/rec-1.edf", None),
        ("**/{subject}.edf", "a.edf", {"subject": "a"}),
        ("**/{subject}.edf", "x/y/a.edf", {"subject": "a"}),
        ("*.edf", "x/a.edf", None),
        ("{subject}/{subject}_*.edf", "a/b_1.edf", None),
        (None, "sub-01/ses-2/eeg/sub-01_ses-2_task-a_eeg.edf", {"subject": "01", "session": "2"}),
        (None, "subject01.edf", {}),
    ],
)
def test_patterns(pattern, path, fields):
    assert path_fields(path, pattern) == fields


def test_spellings_of_one_subject_compare_equal():
    assert {name_key(name) for name in ("007", 7, "sub-07", " S7 ", "Subject07", "7.0")} == {"7"}
    assert len({name_key(name) for name in ("7", "70", "P7", "C7", "Sam", "am")}) == 6


def test_names_that_look_alike_are_matched_exactly_or_refused():
    assert match_names(["7", "S7"], ["7"], "table") == {"7": ["7"]}
    assert match_names(["7", "S7"], ["s07", "07"], "table") == {"7": ["07"], "S7": ["s07"]}
    with pytest.raises(EvenbandError, match="cannot tell"):
        match_names(["7", "S7"], ["sub-7"], "table")


def test_tasks_are_described_and_light_to_import():
    assert all(field.description for field in Task.model_fields.values())
    code = "import sys, evenband.data.task; assert not {'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
