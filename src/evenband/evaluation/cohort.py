"""The people and windows that were kept and lost, class by class."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator

import pandas as pd

from evenband.data.corpus import Corpus
from evenband.data.filing import class_of
from evenband.data.names import label_key
from evenband.data.numbers import value_of
from evenband.data.windows import Windows
from evenband.results.cohort import Kept

_NO_LABEL = "no label"


def kept_and_lost(corpus: Corpus, windows: Windows) -> list[Kept]:
    """`windows` are those that are scored. Those of a number are counted together."""
    table, tally = windows.table, windows.tally
    whole = next(iter(tally["kept"])) if windows.target.is_number else None
    labels = table["label"] if whole is None else pd.Series(whole, table.index)
    kept = {label: set(people.dropna()) for label, people in table["subject"].groupby(labels)}
    lost: dict[str, dict[str, str]] = defaultdict(dict)
    spelled = {label_key(name): name for name in kept}  # as a stored decoder has them
    for subject, label, reason in _candidates(corpus, windows):
        name = _NO_LABEL if label is None else whole or label
        name = name if name in kept else spelled.get(label_key(name), name)
        if isinstance(subject, str) and subject not in kept.get(name, ()):
            lost[name].setdefault(subject, reason)
    labelled = set().union(*kept.values(), *(lost[name] for name in lost.keys() - {_NO_LABEL}))
    unlabelled = {who: why for who, why in lost.pop(_NO_LABEL, {}).items() if who not in labelled}
    lost |= {_NO_LABEL: unlabelled} if unlabelled else {}
    counts = labels.value_counts()
    return [
        Kept(
            label=name,
            people_kept=len(kept.get(name, ())),
            people_lost=len(lost[name]),
            windows_kept=int(counts.get(name, 0)),
            windows_lost=tally["rejected"].get(name, 0),
            reasons=Counter(lost[name].values()),
        )
        for name in dict.fromkeys([*tally["kept"], *tally["rejected"], *lost])
    ]


def _candidates(corpus: Corpus, windows: Windows) -> Iterator[tuple[object, str | None, str]]:
    """Each file's subject and classes, and why it may have given no window of them."""
    task, files = corpus.task, corpus.files
    reasons = {file["recording"]: file["reason"] for file in windows.tally["recordings_left_out"]}
    for file in files.itertuples():
        usual = "no usable window" if task.uses_events else "every window over the `reject` limit"
        events = (corpus.event_classes.get(name) for name in json.loads(file.events))
        for label in {file.label, task.background, *events} - {None} or {None}:
            yield file.subject, label, reasons.get(file.recording, usual)
    known = {
        label_key(raw): name for raw, name in files[["raw_label", "label"]].dropna().to_numpy()
    }
    for subject, raw in corpus.skipped[["subject", "raw_label"]].to_numpy():
        label = (
            known.get(label_key(raw), class_of([raw], task).get(raw))
            if isinstance(raw, str)
            else None
        )
        is_known = label is not None and (task.target != "number" or value_of(label) is not None)
        yield subject, label if is_known else None, "the file was skipped"
