"""Filing each recording under a subject, a session and a label."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pandas as pd

from evenband.data.label_table import BIDS_TABLE, LabelTable
from evenband.data.names import grouped, label_key
from evenband.data.patterns import FIELDS, path_fields
from evenband.data.task import Task
from evenband.errors import EvenbandError
from evenband.text import listed


class Filing(NamedTuple):
    fields: pd.DataFrame  # a row per path: subject, session, label (as written), or None
    not_in_table: list[str]


def file_recordings(paths: list[str], task: Task, table: pd.DataFrame | None) -> Filing:
    """What the paths and the table say. Nothing is guessed."""
    files = {path: path_fields(path, task.pattern) or {} for path in paths}
    column = _label_column(task, table)
    if column is not None or task.uses_events:
        for fields in files.values():
            fields.pop("label", None)
    not_in_table = []
    if table is not None and task.table is not None:
        try:
            rows = LabelTable(table, task.table.name, column, task.classes or ())
            not_in_table = rows.complete(files)
        except EvenbandError:
            # This table is taken without being asked for, so it stops only a task that uses it.
            if column is not None or task.table.name != BIDS_TABLE:
                raise
    columns = {field: [fields.get(field) for fields in files.values()] for field in FIELDS}
    return Filing(pd.DataFrame(columns, dtype=object), not_in_table)


def _label_column(task: Task, table: pd.DataFrame | None) -> str | None:
    if task.label is None or task.uses_events:
        return None
    if table is not None:
        return task.label
    if task.label.strip("{}") == "label" and "{label}" in (task.pattern or ""):
        return None
    raise EvenbandError(
        f'label = "{task.label}" names a column, but there is no table. Add table = "FILE", or '
        'use label = "events" or a {label} field in `pattern`.'
    )


def one_spelling(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """Maps each name to the commonest of those that share its `key`."""
    counts = Counter(names)
    groups = grouped(counts, key).values()
    return {name: max(group, key=counts.__getitem__) for group in groups for name in group}


def _is_word(event: str) -> bool:
    """Codes come from a program, so `a` beside `A` is another event and not a slip of the hand."""
    return sum(map(str.isalpha, event.rpartition("/")[2])) >= 3


def event_key(event: str) -> str:
    return label_key(event) if _is_word(event) else event


def class_of(labels: Iterable[str], task: Task) -> dict[str, str]:
    """The class of each of the raw `labels` that has one."""
    if task.classes is None:
        return one_spelling(labels, event_key if task.uses_events else label_key)
    labels = set(labels)
    classes = {label: task.classes[label] for label in labels & task.classes.keys()}
    taken = {label for label in labels if task.uses_events and not _is_word(label)}
    keys = task.classes.keys() - taken
    candidates = grouped(keys, label_key)
    for label in labels - classes.keys():
        # As in BrainVision's `Stimulus/S  1`, and in `Wake|0` of the sleep archives.
        parts = [label.rpartition("/")[2], *label.split("|")[:2]]
        if label.isdecimal():  # MNE adds BioSemi's eight unused lines to each code
            parts.append(str(int(label) + 0xFF00))
        spellings = [label, *parts] if task.uses_events else [label]
        fitting = [key for text in spellings for key in candidates.get(label_key(text), [])]
        if len({task.classes[key] for key in fitting}) > 1:
            raise EvenbandError(
                f'The label "{label}" could be any of {listed(fitting)}. '
                "Add it to `classes` as it is spelled there."
            )
        if fitting:
            classes[label] = task.classes[fitting[0]]
    return classes
