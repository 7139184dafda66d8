"""Tables of predictions, and writing them so that users' text stays text."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from evenband.data.target import Target
from evenband.storage import atomic

# A spreadsheet would run a cell that starts like this, unless it is a plain number.
_FORMULA = re.compile(r"^(?![-+]?\d+(?:\.\d+)?$)(?=\s*[=+\-@]|[\t\r])")


def prediction_table(table: pd.DataFrame, logits: np.ndarray, target: Target) -> pd.DataFrame:
    """A row for each row of a windows' `table`."""
    known = table[["recording", "subject", "onset", "label"]].reset_index(drop=True)
    known["prediction"] = target.names(logits.argmax(1))
    probabilities = softmax(logits.astype(np.float64), axis=1)
    return known.join(pd.DataFrame(probabilities, columns=target.columns))


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Parquet, or CSV in which text that looks like a formula starts with an apostrophe."""
    with atomic(path) as temporary:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(temporary, index=False)
            return
        table = table.rename(columns=_as_text)
        for column in table.select_dtypes(exclude=["number", "bool"]):
            values = table[column].dropna().unique()
            table[column] = table[column].map({value: _as_text(value) for value in values})
        table.to_csv(temporary, index=False, float_format="%.10g")


def _as_text(value: object) -> str:
    return _FORMULA.sub("'", str(value))
