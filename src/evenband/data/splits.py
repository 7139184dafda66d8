"""Who is trained on and who is tested. No group is ever on two sides."""

from dataclasses import dataclass, replace
from itertools import combinations, groupby
from typing import Literal, Self

import numpy as np
import pandas as pd

from evenband.data.names import match_names, natural_key
from evenband.data.patterns import with_subject
from evenband.data.people import without_session
from evenband.data.sessions import earlier_and_later
from evenband.data.target import holds_numbers, strata
from evenband.data.task import SplitLists, Task
from evenband.errors import EvenbandError
from evenband.progress import say
from evenband.storage import digest
from evenband.text import listed

Unit = Literal["subject", "recording"]
Subset = Literal["train", "validation", "test"]
SUBSETS: tuple[Subset, ...] = ("train", "validation", "test")

_INNER_FOLDS = 4
_VALIDATION_ONE_IN = 6
FEWEST_NUMBERS = 3  # distinct ones among the test windows


@dataclass(frozen=True)
class Fold:
    """Names of subjects, or of recordings."""

    unit: Unit
    train: tuple[str, ...]
    validation: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    only: frozenset[tuple[bool, str, float]] | None = None
    """In one person's fold, whether each window is tested, with its recording and onset."""

    def rows(self, table: pd.DataFrame, part: Subset) -> np.ndarray:
        rows = np.flatnonzero(table[self.unit].isin(getattr(self, part)))
        if self.only is None:
            return rows
        return rows[[key in self.only for key in _keys(table.iloc[rows], part == "test")]]

    def with_validation(self, table: pd.DataFrame) -> Self:
        """The same test group, with some training groups set aside if there are enough."""
        if self.validation:
            return self
        train = table.iloc[self.rows(table, "train")]
        one_in = _VALIDATION_ONE_IN
        if holds_numbers(train["label"]):  # two people may both lie at the mean, and show nothing
            one_in = int(np.clip(train[self.unit].nunique() // 4, 3, one_in))
        for hand in _deal(train, self.unit, one_in):
            aside = train[self.unit].isin(hand)
            if _n_classes(train[aside]) == _n_classes(train[~aside]) == _n_classes(train):
                return replace(self, train=_without(self.train, hand), validation=hand)
        return self


def unit_of(task: Task) -> Unit:
    return "recording" if task.split in ("recording", "within") else "subject"


def make_folds(table: pd.DataFrame, task: Task, draw: int = 0) -> list[Fold]:
    """The task's folds over a table of labelled windows. Each `draw` deals them anew."""
    unit = unit_of(task)
    _check_splittable(table, task)
    if task.split == "within":
        folds, fixed = _personal_folds(table, task.window), None
    elif fixed := fixed_fold(table, task, draw):
        folds = [fixed]
    else:
        hands = _deal(table, unit, task.folds, draw)
        if len(hands) < task.folds and not draw:
            say(f"Using {len(hands)} folds, not {task.folds}: one for each {unit}.")
        everyone = sorted_names(table[unit])
        folds = [Fold(unit, _without(everyone, hand), test=hand) for hand in hands]
    for fold in folds:
        _check_classes(table, fold, parts=("train", "test") if fixed else ("train",))
    tested = table["label"].iloc[np.concatenate([fold.rows(table, "test") for fold in folds])]
    if holds_numbers(tested) and tested.nunique() < FEWEST_NUMBERS:
        raise EvenbandError(
            f"The test windows hold only {listed(f'{n:g}' for n in tested.unique())}, too few "
            'numbers to score. Test more people, check `label`, or set target = "classes".'
        )
    return folds


def final_fold(table: pd.DataFrame, task: Task) -> Fold:
    """Train on everyone, as a decoder that is to be used does."""
    return Fold(unit_of(task), sorted_names(table[unit_of(task)]))


def fixed_fold(table: pd.DataFrame, task: Task, draw: int = 0) -> Fold | None:
    """The one fold of a holdout or listed split."""
    if isinstance(task.split, str) and task.split != "holdout":
        return None
    _require_subjects(table)
    everyone = sorted_names(table["subject"])
    if isinstance(task.split, SplitLists):
        return _listed_fold(task.split, everyone)
    # With few subjects of a rare class, smaller tenths would leave that class untested.
    rarest = table.groupby(strata(table))["subject"].nunique().min() if _n_classes(table) else 10
    rarest //= FEWEST_NUMBERS if holds_numbers(table["label"]) else 1
    hands = _deal(table, "subject", int(np.clip(rarest, 3, 10)), draw)
    if len(hands) < 3:
        raise EvenbandError(
            f"A holdout needs 3 subjects or more, and there are {len(everyone)}. "
            'Use split = "subject" or "recording".'
        )
    return Fold("subject", _without(everyone, hands[0] + hands[1]), hands[1], hands[0])


def selection_splits(table: pd.DataFrame, fold: Fold) -> list[np.ndarray]:
    """Rows to hold out in turn while choosing a setting. None of them is a test row.

    These are the validation group if there is one. Else they are folds of the training subjects,
    or of their recordings, or segments of time, whichever first leaves every class to train on.
    """
    if fold.validation:
        return [fold.rows(table, "validation")]
    rows = fold.rows(table, "train")
    train = table.iloc[rows]
    for unit in dict.fromkeys((fold.unit, "recording")):
        held = [train[unit].isin(hand).to_numpy() for hand in _deal(train, unit, _INNER_FOLDS)]
        if all(_n_classes(train[~out]) == _n_classes(train) for out in held):
            return [rows[out] for out in held]
    by_class = train.groupby(strata(train))["label"]
    blocks = (_INNER_FOLDS * by_class.cumcount() // by_class.transform("size")).to_numpy()
    return [rows[blocks == block] for block in np.unique(blocks)]


def label_belongs_to_person(table: pd.DataFrame) -> bool:
    """Whether each subject has one label, as with a diagnosis or an age."""
    classes = table.groupby("subject")["label"].nunique()
    return len(classes) > 1 and bool((classes == 1).all())


def _personal_folds(table: pd.DataFrame, seconds: float) -> list[Fold]:
    """One for each person, trained on their earlier windows and tested on their later ones."""
    folds, left_out, people = [], [], table.groupby("subject").indices
    for person in sorted_names(table["subject"]):
        own = table.iloc[people[person]]
        if strata(own).nunique() < _n_classes(table) or not (
            parts := earlier_and_later(own, seconds)
        ):
            left_out.append(person)
            continue
        train, test = (own.iloc[rows] for rows in parts)
        names = sorted_names(train["recording"]), (), sorted_names(test["recording"])
        folds.append(
            Fold("recording", *names, frozenset([*_keys(train, False), *_keys(test, True)]))
        )
    if not folds:
        raise EvenbandError(
            'With split = "within", a person needs every class twice to train on, and once more to '
            'test on. Nobody has that. Use split = "subject", or a shorter `window`.'
        )
    if left_out:
        say(f"Left out, with too few windows of some class: {listed(left_out)}.")
    return folds


def _keys(table: pd.DataFrame, is_tested: bool) -> list[tuple[bool, str, float]]:
    return [(is_tested, *key) for key in zip(table["recording"], table["onset"], strict=True)]


def _deal(table: pd.DataFrame, unit: str, n_hands: int, draw: int = 0) -> list[tuple[str, ...]]:
    """Deal groups like cards, those with the same classes in a row, so that hands are alike.

    This is the stratification of FAME's appendix G. Recordings are also dealt person by person.
    """
    if holds_numbers(table["label"]):
        table = table.assign(label=_levels(table, unit, n_hands))
    pairs = (
        table[[*dict.fromkeys((unit, "subject")), "label"]].dropna(subset=unit).drop_duplicates()
    )
    classes: dict[str, set[str]] = {}
    for name, label in zip(pairs[unit], pairs["label"].astype(str), strict=True):
        classes.setdefault(name, set()).add(str(label))
    owner = (
        dict(zip(pairs[unit], pairs["subject"].map(str), strict=True)) if unit != "subject" else {}
    )
    lots = {name: digest([name, draw] if draw else name) for name in classes}
    deck = sorted(classes, key=lambda name: (owner.get(name), sorted(classes[name]), lots[name]))
    # Every other person's are reversed, or one hand could get the same class from everyone.
    piles = [list(pile) for _, pile in groupby(deck, owner.get)]
    deck = [name for n, pile in enumerate(piles) for name in (pile[::-1] if n % 2 else pile)]
    return [
        sorted_names(pd.Series(deck[first::n_hands])) for first in range(min(n_hands, len(deck)))
    ]


def _levels(table: pd.DataFrame, unit: str, size: int) -> pd.Series:
    """Classes to deal a number by: of `size` groups each, from the lowest mean to the highest."""
    means = table.groupby(unit)["label"].mean()
    means = means[sorted(means.index, key=digest)]  # so that ties do not go by name
    levels = (means.rank(method="first").astype(int) - 1) // size
    return table[unit].map(levels.map("{:09}".format))


def _listed_fold(lists: SplitLists, everyone: tuple[str, ...]) -> Fold:
    named = {part: getattr(lists, part) for part in SUBSETS}
    matches = match_names((name for names in named.values() for name in names), everyone, "`split`")
    if unknown := [name for names in named.values() for name in names if name not in matches]:
        raise EvenbandError(
            f"`split` lists {listed(unknown)}, with no usable windows in the data. "
            f"Use names among {listed(everyone)}."
        )
    parts = {
        part: sorted_names(pd.Series([match for name in names for match in matches[name]]))
        for part, names in named.items()
    }
    for first, second in combinations(SUBSETS, 2):
        if shared := sorted(set(parts[first]) & set(parts[second])):
            raise EvenbandError(
                f"`split` lists {listed(shared)} under both {first} and {second}. Keep each in one."
            )
    train = parts["train"] or _without(everyone, parts["validation"] + parts["test"])
    return Fold("subject", train, parts["validation"], parts["test"])


def _require_subjects(table: pd.DataFrame) -> None:
    if table["subject"].isna().all():
        raise EvenbandError(
            f"No subject is known for recordings such as {table['recording'].iat[0]}, and a score "
            "with one person on both sides is inflated. Name the subject with a pattern, as in "
            '--pattern "{subject}_*.edf" or "{subject}/*.edf", or with a `table`. '
            "If all recordings are of one person, begin the pattern with {subject=NAME} and use "
            "--split recording or within."
        )


def _check_splittable(table: pd.DataFrame, task: Task) -> None:
    unit = unit_of(task)
    if _n_classes(table) < 2 and not holds_numbers(table["label"]):
        raise EvenbandError(
            f"Every window has the class {table['label'].iat[0]!r}, so there is nothing to tell "
            "apart. Check `label` and `classes`."
        )
    if task.split == "within":
        _require_subjects(table)
        if mostly_one_class(table, "subject"):
            raise EvenbandError(
                "Most subjects have one label, as with a diagnosis, so a model of one person has "
                'nothing to tell apart. Use split = "subject".'
            )
        return
    if unit == "subject":
        _require_subjects(table)
        _refuse_sessions_as_subjects(table)
    else:
        _check_within_people(table, task.pattern)
    if table[unit].nunique() < 2:
        other = ', or use split = "recording" or "within" to score within this person' * (
            unit == "subject"
        )
        raise EvenbandError(
            f"There is only one {unit}, so none is left to test on. Add more{other}."
        )


def _refuse_sessions_as_subjects(table: pd.DataFrame) -> None:
    names = sorted_names(table["subject"])
    if len(names) > 1 and not any(map(without_session, names)):
        raise EvenbandError(
            f"The subjects are called {listed(names, 3)}, like the sessions of one person. If they "
            "are, write {session} in `pattern` and give {subject} the part that names the person, "
            "or begin it with {subject=NAME}. If each is another person, keep the word out of the "
            'field, as in "session{subject}".'
        )


def _check_within_people(table: pd.DataFrame, pattern: str | None) -> None:
    """A split by recording has people on both sides, so knowing them must not give the class."""
    nameless = table[table["subject"].isna()]
    if mostly_one_class(nameless, "recording"):
        pattern, paths = pattern or "**/*", sorted_names(nameless["recording"])
        example = with_subject(pattern, paths) or "{subject}_{label}.edf"
        raise EvenbandError(
            f"No subject is known for recordings such as {paths[0]}, and each has one class, so "
            'with split = "recording" a model could score by recognising people. Name them, as in '
            f'pattern = "{example}" or in a `table`, and use split = "subject". If all are of one '
            f'person, say so: pattern = "{{subject=me}}{pattern}".'
        )
    if table["subject"].nunique() < 2:
        return
    if mostly_one_class(table, "subject"):
        raise EvenbandError(
            'Most subjects have one class, so with split = "recording" a model could score by '
            'recognising people. Use split = "subject".'
        )
    if not holds_numbers(table["label"]) and _is_mostly_unique(table):
        raise EvenbandError(
            'Most subjects have each class in one recording only, so with split = "recording" a '
            'model would know a test person by their other classes alone. Use split = "subject".'
        )


def mostly_one_class(table: pd.DataFrame, unit: Unit) -> bool:
    return bool((table.groupby(unit)["label"].nunique() == 1).mean() > 0.5)


def _is_mostly_unique(table: pd.DataFrame) -> bool:
    n_recordings = table.groupby(["subject", "label"])["recording"].nunique()
    return bool((n_recordings == 1).mean() > 0.5)


def _check_classes(table: pd.DataFrame, fold: Fold, parts: tuple[Subset, ...]) -> None:
    for part in () if holds_numbers(table["label"]) else parts:
        present = set(table["label"].iloc[fold.rows(table, part)])
        for label in sorted(set(table["label"]) - present):
            holders = sorted_names(table[fold.unit][table["label"] == label])
            raise EvenbandError(
                f"The class {label!r} would be missing from a {part} set: it occurs only in "
                f"{fold.unit} {listed(holders)}. Leave it out of `classes`, add data, or change "
                "`split` or `folds`."
            )


def _n_classes(table: pd.DataFrame) -> int:
    return int(strata(table).nunique())


def sorted_names(values: pd.Series) -> tuple[str, ...]:
    return tuple(sorted(values.dropna().unique(), key=natural_key))


def _without(names: tuple[str, ...], others: tuple[str, ...]) -> tuple[str, ...]:
    excluded = set(others)
    return tuple(name for name in names if name not in excluded)
