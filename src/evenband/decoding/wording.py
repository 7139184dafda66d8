"""Which of a model's tasks and classes a user's words stand for."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from evenband.data.vocabulary import TaskInWords, plain

Embed = Callable[[Sequence[str]], np.ndarray]

_NEAR, _ALIGNED = 0.6, 0.15  # cosines: of a class's words, and of what sets them apart
_WEIGHT_OF_THE_INSTRUCTION = 0.25
# An embedding hardly tells 13 Hz from 15 Hz, or a foot from a hand, and EEG does.
_TELLING = re.compile(r"[\d.]+(?= hz)|\b(?:left|right|both|foot|feet|legs?|tongue|ears?)\b")


class Match(NamedTuple):
    task: int
    classes: list[int]
    """For each class that was asked for, its place in that task."""
    likeness: float
    is_near: bool


def spelled_alike(asked: TaskInWords, tasks: Sequence[TaskInWords]) -> Match | None:
    """The task that has these very words. Of several, that of the same instruction, or smallest."""
    found = []
    for number, task in enumerate(tasks):
        known = [{plain(text) for text in (name, *own)} for name, own in task.classes.items()]
        hits = np.array(
            [[plain(asked.wordings(name)[0]) in each for each in known] for name in asked.classes]
        )
        if hits.any(1).all() and len(set(places := hits.argmax(1).tolist())) == len(places):
            is_told = not {*map(plain, asked.instruction)}.isdisjoint(map(plain, task.instruction))
            found.append(Match(number, places, is_told - len(known) / 100, True))
    return max(found, key=lambda match: match.likeness, default=None)


def meant_alike(asked: TaskInWords, tasks: Sequence[TaskInWords], embed: Embed) -> Match | None:
    """The nearest task that has enough classes, by the cosines of sentence embeddings."""
    texts = list(dict.fromkeys(text for task in (asked, *tasks) for text in _texts(task)))
    vector_of = dict(zip(texts, embed(texts), strict=True))

    def vectors(wordings: Sequence[str]) -> np.ndarray:
        return np.array([vector_of[text] for text in wordings])

    ours, found = [vectors(asked.wordings(name)) for name in asked.classes], []
    for number, task in enumerate(tasks):
        if len(task.classes) < len(ours):
            continue
        theirs = [vectors(task.wordings(name)) for name in task.classes]
        nearness = np.array([[(a @ b.T).max() for b in theirs] for a in ours])
        nearness *= [
            [_agree(asked.wordings(a), task.wordings(b)) for b in task.classes]
            for a in asked.classes
        ]
        # `left hand` lies close to `right hand`. How each differs from its rivals tells them apart.
        rows, places = scipy.optimize.linear_sum_assignment(
            nearness + _contrasts(ours) @ _contrasts(theirs).T, maximize=True
        )
        alignment = (_contrasts(ours) * _contrasts([theirs[n] for n in places])).sum(1)
        likeness = nearness[rows, places].mean() + alignment.mean() / 4
        if asked.instruction and task.instruction:
            told = vectors(asked.instruction) @ vectors(task.instruction).T
            likeness += _WEIGHT_OF_THE_INSTRUCTION * told.max()
        is_near = nearness[rows, places].min() >= _NEAR and alignment.min() >= _ALIGNED
        found.append(Match(number, places.tolist(), likeness, bool(is_near)))
    return max(found, key=lambda match: (match.is_near, match.likeness), default=None)


def _texts(task: TaskInWords) -> Iterator[str]:
    yield from task.instruction
    for name in task.classes:
        yield from task.wordings(name)


def _agree(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Whether our wordings have the telling words that all theirs have, and no others."""
    own, other = ([set(_TELLING.findall(plain(t))) for t in texts] for texts in (ours, theirs))
    return set.intersection(*other) <= set.union(*own) <= set.union(*other)


def _contrasts(classes: Sequence[np.ndarray]) -> np.ndarray:
    means = np.array([vectors.mean(0) for vectors in classes])
    centred = means - means.mean(0)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)
