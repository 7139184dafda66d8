import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenband.data.splits import SUBSETS, make_folds, selection_splits
from evenband.data.task import Task
from evenband.errors import EvenbandError


def table_of(people):
    """`people` gives each subject's classes. Each has two recordings of two windows a class."""
    rows = [
        {"subject": str(subject), "recording": f"{subject}-{run}", "label": label}
        for subject, labels in enumerate(people, 1)
        for run in range(2)
        for label in labels * 2
    ]
    return pd.DataFrame(rows)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["a", "b", "ab"]), max_size=12),
    st.sampled_from(["subject", "recording", "holdout"]),
    st.integers(2, 6),
)
def test_nothing_is_on_two_sides(others, split, n_folds):
    table = table_of(["ab"] * max(4, len(others)) + others)
    folds = make_folds(table, Task(split=split, folds=n_folds))
    for fold in (*folds, *(fold.with_validation(table) for fold in folds)):
        groups = [name for part in SUBSETS for name in getattr(fold, part)]
        assert sorted(groups) == sorted(table[fold.unit].unique())
        for rows in selection_splits(table, fold):
            assert not table[fold.unit].iloc[rows].isin(fold.test).any()
    if split != "holdout":
        tested = [name for fold in folds for name in fold.test]
        assert sorted(tested) == sorted(table[folds[0].unit].unique())


def test_a_diagnosis_is_spread_evenly():
    table = table_of(["a"] * 30 + ["b"] * 10)
    for fold in make_folds(table, Task()):
        tested = table.iloc[fold.rows(table, "test")].groupby("label")["subject"].nunique()
        assert tested.to_dict() == {"a": 6, "b": 2}
    (fold,) = make_folds(table, Task(split="holdout"))
    assert [len(getattr(fold, part)) for part in SUBSETS] == [32, 4, 4]


def test_lists_take_names_as_people_type_them():
    task = Task(split={"validation": ["sub-02"], "test": [3, "004"]})
    (fold,) = make_folds(table_of(["ab"] * 5), task)
    assert (fold.train, fold.validation, fold.test) == (("1", "5"), ("2",), ("3", "4"))


def test_few_subjects_give_fewer_folds_and_say_so(capsys):
    assert len(make_folds(table_of(["ab"] * 3), Task())) == 3
    assert "3 folds, not 5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("people", "split", "message"),
    [
        (["ab"], "subject", "only one subject"),
        (["a", "a"], "subject", "nothing to tell apart"),
        (["a", "a", "b"], "subject", "'b' would be missing"),
        (["a", "a", "b", "b"], "recording", "recognising people"),
        (["ab"] * 3, {"train": [1, 2], "test": [2]}, "under both train and test"),
        (["ab"] * 3, {"test": [9]}, "lists 9"),
    ],
)
def test_a_split_that_cannot_be_honest_is_refused(people, split, message):
    with pytest.raises(EvenbandError, match=message):
        make_folds(table_of(people), Task(split=split))


def test_a_subject_is_never_guessed():
    with pytest.raises(EvenbandError, match="--pattern"):
        make_folds(table_of(["ab"] * 3).assign(subject=None), Task())


def test_a_split_by_recording_is_refused_if_most_people_have_one_class():
    with pytest.raises(EvenbandError, match="recognising people"):
        make_folds(table_of(["a", "a", "b", "b", "ab"]), Task(split="recording"))


def test_unnamed_recordings_of_one_class_each_are_refused_with_a_pattern():
    table = table_of(["a", "a", "b", "b"])
    paths = table["label"] + "/" + table["recording"] + ".edf"
    task = Task(split="recording", pattern="{label}/*.edf", folds=2)
    with pytest.raises(EvenbandError, match=r'"\{label\}/\{subject\}-\*\.edf"'):
        make_folds(table.assign(subject=None, recording=paths), task)
    assert len(make_folds(table.assign(subject="me"), task)) == 2
    assert len(make_folds(table_of(["ab"] * 2).assign(subject=None), task)) == 2


def test_sessions_are_not_taken_for_people():
    table = table_of(["ab"] * 3)
    with pytest.raises(EvenbandError, match="sessions of one person"):
        make_folds(table.assign(subject="session" + table["subject"]), Task())
