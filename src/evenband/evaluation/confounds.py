"""Facts other than the brain's signal that give the class or the number away."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenband.data.clusters import clusters_of
from evenband.data.columns import column_names, column_of
from evenband.data.corpus import Corpus
from evenband.data.windows import Windows
from evenband.errors import EvenbandError
from evenband.evaluation.uncertainty import p_value
from evenband.results.scores import Confound
from evenband.text import listed

# How far from chance to a perfect score a fact must get, and with at most which p-value.
_ALARMS = ((0.15, 0.005), (0.5, 0.025), (0.9, 1.0))
_N_FOLDS = 10
_N_STEPS = 3  # of a number against a fact that is a number too
_MOST_WINDOWS = 20_000
_FEWEST_TO_BE_A_NUMBER = 9  # distinct values
_NARROWEST_SHARE = 0.1  # of the windows may lack part of the shared band
_TIME = "time within the recording"


class Shared(NamedTuple):
    """What all classes have of the signal, and what was done to get it, in words."""

    windows: Windows
    top: float | None  # Hz
    restrictions: list[str]


def shared_by_classes(windows: Windows) -> Shared:
    table, said = windows.table, []
    caps = {number: windows.montages[number].ch_names for number in table["montage"].unique()}
    # Channels that come and go together are tested once.
    patterns: dict[frozenset[int], list[str]] = {}
    for name in windows.ch_names:
        patterns.setdefault(frozenset(n for n in caps if name in caps[n]), []).append(name)
    tied = {
        name
        for holders, names in patterns.items()
        if _confound("", table["montage"].isin(holders), windows)
        for name in names
    }
    if tied and all(set(cap) - tied for cap in caps.values()):
        said.append(f"Scored without {listed(sorted(tied), 20)}, which some classes tend to lack.")
        windows = windows.without(dict.fromkeys(range(len(windows)), tied))
    top = None
    if _confound("", table["bandwidth"], windows):
        top = float(table["bandwidth"].quantile(_NARROWEST_SHARE, interpolation="lower"))
        said.append(f"Scored up to {top:g} Hz, as some classes were recorded with no more.")
    return Shared(windows, top, said)


def find_confounds(corpus: Corpus, windows: Windows) -> list[Confound]:
    """The strongest first."""
    found = (_confound(name, values, windows) for name, values in _facts(corpus, windows))
    return sorted(filter(None, found), key=lambda each: -(each.r2 or each.balanced_accuracy or 0))


def _facts(corpus: Corpus, windows: Windows) -> Iterator[tuple[str, pd.Series]]:
    """Each has a value for every window."""
    table, files = windows.table, corpus.files.set_index("recording")
    caps = [montage.ch_names for montage in windows.montages]
    yield "number of channels", table["montage"].map(dict(enumerate(map(len, caps))))
    yield "low-pass filter", table["bandwidth"].where(table["bandwidth"] < corpus.task.band[1])
    yield "session", table["session"]
    if (table.groupby("recording")["label"].nunique() > 1).any():
        yield _TIME, table["onset"]
    rigs = pd.DataFrame([corpus.describe(row).rig for row in range(len(files))], files.index)
    of_files = {
        "sampling rate": files["native_sfreq"].round(1),
        "file format": files.index.to_series().map(lambda path: PurePath(path).suffix.lower()),
        **rigs,
        **_table_columns(corpus).set_axis(files.index),
    }
    for name, values in of_files.items():
        yield name, table["recording"].map(values)


def _table_columns(corpus: Corpus) -> pd.DataFrame:
    """The label tables' other columns, with a row for each of the corpus's files."""
    columns = pd.DataFrame(index=corpus.files.index, dtype=object)
    for name in column_names(corpus):
        with suppress(EvenbandError):  # a column that is no label
            columns[f"{name} (of the table)"] = column_of(corpus, name)
    # A column with another value for each person or file only names them.
    n_named = corpus.files["subject"].nunique() or len(columns)
    is_a_name = [columns[c].nunique() >= n_named and not _is_measure(columns[c]) for c in columns]
    return columns.loc[:, ~np.array(is_a_name, bool)]


def _is_measure(values: pd.Series) -> bool:
    numbers = _numbers(values).dropna().drop_duplicates().sort_values()
    return len(numbers) > 1 and (numbers.diff().dropna() != 1).mean() > 0.2


def _numbers(values: pd.Series) -> pd.Series:
    if values.dtype.kind in "fiub":
        return values.astype(float)
    return pd.to_numeric(values.astype(str).str.replace(",", "."), errors="coerce")


def _confound(name: str, values: pd.Series, windows: Windows) -> Confound | None:
    """A small decision tree on the fact alone, scored on people or recordings that it never saw."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    if values.nunique(dropna=False) < 2:
        return None
    if len(windows) > _MOST_WINDOWS:
        rows = np.sort(np.random.default_rng(0).choice(len(windows), _MOST_WINDOWS, replace=False))
        values, windows = values.iloc[rows].reset_index(drop=True), windows[rows]
    table, labels, n_classes = windows.table, windows.labels, len(windows.classes)
    numbers = _numbers(values)
    is_number = numbers.nunique() >= _FEWEST_TO_BE_A_NUMBER
    codes = numbers if is_number else pd.factorize(values.astype(str).str.casefold(), sort=True)[0]
    X, clusters = np.asarray(codes, float)[:, None], clusters_of(table)[1]
    in_order_of_class = pd.Series(labels).groupby(clusters).mean().argsort(kind="stable").argsort()
    folds, guesses = in_order_of_class.to_numpy()[clusters] % _N_FOLDS, np.empty_like(labels)
    balanced = partial(DecisionTreeClassifier, class_weight="balanced")
    tree = (balanced if n_classes else DecisionTreeRegressor)(
        max_leaf_nodes=(n_classes or _N_STEPS) + 1 if is_number else None, random_state=0
    )
    for fold in np.unique(folds):
        tested = folds == fold
        guesses[tested] = tree.fit(X[~tested], labels[~tested]).predict(X[tested])
    if n_classes:
        score = float(pd.Series(guesses == labels).groupby(labels).mean().mean())
        gain = (score - 1 / n_classes) / (1 - 1 / n_classes)
    else:
        score = gain = float(1 - np.mean((guesses - labels) ** 2) / (labels.var() or np.inf))
    if gain < _ALARMS[0][0]:
        return None
    predictions = table.assign(prediction=windows.target.names(guesses), fold=folds)
    p = p_value(predictions, windows.target, shares_training=False)
    if not any(gain >= least and p <= most for least, most in _ALARMS):
        return None
    if not n_classes:
        halves = np.where(labels > (np.median(labels) + labels.mean()) / 2, "high", "low")
        table = table.assign(label=np.char.add(halves, " numbers"))
        usual = _by_class(values, numbers if is_number else None, table, name)
        description = f"The {name} alone reaches an R² of {score:.2f} ({usual})."
        return Confound(name=name, r2=score, p_value=p, description=description)
    description = (
        f"The {name} alone reaches a balanced accuracy of {score:.2f}, where chance is "
        f"{1 / n_classes:.2f} ({_by_class(values, numbers if is_number else None, table, name)})."
    )
    return Confound(name=name, balanced_accuracy=score, p_value=p, description=description)


def _by_class(values: pd.Series, numbers: pd.Series | None, table: pd.DataFrame, name: str) -> str:
    if numbers is not None:
        unit = " s" * (name == _TIME)
        medians = numbers.groupby(table["label"]).median()
        return "median " + listed(
            (f"{value:.4g}{unit} for {label}" for label, value in medians.items()), 6
        )
    shown = values.map(lambda x: f"{x:g}" if isinstance(x, float) else x, na_action="ignore")
    usual = shown.fillna("none").astype(str).groupby(table["label"]).agg(lambda own: own.mode()[0])
    return "mostly " + listed((f"{value} for {label}" for label, value in usual.items()), 6)
