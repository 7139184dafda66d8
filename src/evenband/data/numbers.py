"""Telling whether a task's labels are numbers, and reading them as such."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from evenband.data.task import Task
from evenband.errors import EvenbandError
from evenband.recordings.source import number
from evenband.recordings.tables import find_column, is_missing
from evenband.text import listed

MOST_CLASSES = 10  # distinct values; a numeric column with more is a number
_FEWEST_TO_DOUBT = 5


class Reading(NamedTuple):
    task: Task
    """With `target = "number"` if it is one."""
    classes: dict[str, str]
    notes: list[str]


def read_labels(
    classes: Mapping[str, str], task: Task, tables: Iterable[pd.DataFrame | None]
) -> Reading:
    """`classes` maps each raw label to its class. That of a number is the number, as text."""
    cells = [] if task.classes or task.uses_events else _cells(task.label, tables)
    n_values = len({value_of(cell) for cell in cells} - {None})
    is_numeric = 2 * sum(value_of(cell) is not None for cell in cells) > len(cells)
    notes = []
    if task.target is None and is_numeric and n_values > MOST_CLASSES:
        task = task.updated({"target": "number"})
        notes.append(
            f'"{task.label}" has {n_values:,} distinct values, so it is predicted as a number. '
            'For classes, set target = "classes".'
        )
    elif task.target is None and is_numeric and n_values >= _FEWEST_TO_DOUBT:
        notes.append(
            f'"{task.label}" has only {n_values} distinct values, so each is a class. '
            'To predict it as a number, set target = "number".'
        )
    if task.target != "number":
        return Reading(task, dict(classes), notes)
    values = {raw: value_of(name) for raw, name in classes.items() if not is_missing(name)}
    words = sorted({classes[raw] for raw, value in values.items() if value is None})
    if task.background and value_of(task.background) is None:
        words = [task.background]
    elif task.uses_events and not task.classes and len(words) < len(values):
        words = []  # among events, the others mark something else
    if words:
        where = f'{task.table.name}: "{task.label}"' if cells and task.table else "The label"
        raise EvenbandError(
            f"{where} is to be predicted as a number, but it holds {listed(map(repr, words), 5)}. "
            'Write a plain number there, or nothing if it is unknown; or set target = "classes".'
        )
    return Reading(task, {raw: repr(v) for raw, v in values.items() if v is not None}, notes)


def value_of(cell: str) -> float | None:
    """A table's decimal commas are points by now, so `1,234` is in doubt, and is not read."""
    return None if "," in cell or "_" in cell else number(cell)


def _cells(label: str | None, tables: Iterable[pd.DataFrame | None]) -> list[str]:
    return [
        cell
        for table in tables
        if table is not None and label and (column := find_column(table, label))
        for cell in table[label if label in table else column]
        if not is_missing(cell)
    ]
