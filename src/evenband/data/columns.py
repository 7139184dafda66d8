"""What the label tables' other columns say of each recording."""

import pandas as pd

from evenband.data.corpus import Corpus
from evenband.data.filing import file_recordings, one_spelling
from evenband.data.names import label_key
from evenband.data.numbers import value_of
from evenband.errors import EvenbandError
from evenband.recordings.tables import find_column, is_missing
from evenband.text import listed

UNKNOWN = "unknown"
_MOST_CODES = 5  # a numeric column with no more distinct values holds codes, as 0 and 1 for sex
_ALWAYS_CODES = ("site", "site_id", "centre", "center", "hospital", "clinic", "lab", "device")


def column_names(corpus: Corpus) -> list[str]:
    """All but the label's."""
    tables = (shard.table for shard in corpus.shards if shard.table is not None)
    names = dict.fromkeys(name for table in tables for name in table.columns)
    return [name for name in names if not find_column([name], corpus.task.label or "")]


def column_of(corpus: Corpus, name: str) -> pd.Series:
    """The cell for each row of `corpus.files`; None if it is blank."""
    cells = pd.Series([None] * len(corpus.files), corpus.files.index, dtype=object)
    for number, shard in enumerate(corpus.shards):
        if shard.table is not None and name in shard.table:
            own = corpus.files[corpus.files["shard"] == number]
            paths = own["key"].map(shard.index.dropna(subset="key").set_index("key")["recording"])
            task = shard.task.model_copy(
                update={"label": name, "classes": None, "background": None}
            )
            values = file_recordings(paths.tolist(), task, shard.table).fields["label"]
            cells[own.index] = values.set_axis(own.index)
    return cells


def read_covariates(corpus: Corpus) -> pd.DataFrame:
    """A row for each recording. A measure is floats, NaN if unknown; a category is text."""
    names, covariates = column_names(corpus), {}
    for asked in corpus.task.covariates or ():
        if corpus.task.table is None:
            raise EvenbandError(
                '`covariates` names columns, but there is no table. Add table = "FILE".'
            )
        where = f'{corpus.task.table.name}: the covariate "{asked}"'
        if find_column([asked], corpus.task.label or ""):
            raise EvenbandError(f"{where} is the label itself. Remove it from `covariates`.")
        if (name := asked if asked in names else find_column(names, asked)) is None:
            raise EvenbandError(f"{where} is no column. Use some of {listed(names, 30)}.")
        cells = column_of(corpus, name).dropna()
        covariates[name] = _typed(cells, name, where).reindex(corpus.files.index)
        if covariates[name].dtype == object:
            covariates[name] = covariates[name].fillna(UNKNOWN)
    return pd.DataFrame(covariates, corpus.files.index).set_axis(corpus.files["recording"])


def _typed(cells: pd.Series, name: str, where: str) -> pd.Series:
    if cells.empty:
        raise EvenbandError(f"{where} is blank for every recording. Fill it in, or remove it.")
    numbers = cells.map(value_of).astype(float)
    is_measure = numbers.nunique() > _MOST_CODES or (numbers % 1 > 0).any()
    if not is_measure or numbers.count() < len(cells) / 2 or find_column([name], *_ALWAYS_CODES):
        return cells.map(one_spelling(cells, label_key)).astype(object)
    if words := sorted({cell for cell in cells[numbers.isna()] if not is_missing(cell)}):
        raise EvenbandError(
            f"{where} holds numbers, but also {listed(map(repr, words), 5)}. Write a plain number "
            "there, or nothing if it is unknown."
        )
    return numbers
