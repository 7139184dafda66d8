"""Tables of predictions, and writing them so that users' text stays text."""

import re
from collections.abc import Sequence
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
    known["prediction"] = target.answers(logits)
    if target.is_number:
        return known
    probabilities = softmax(logits.astype(np.float64), axis=1)
    return known.join(pd.DataFrame(probabilities, columns=target.columns))


def by_person(
    predictions: pd.DataFrame, target: Target, within: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each subject, from the mean of their windows' probabilities or numbers.

    `label` is kept if they have only one. The columns `within` tell apart what is not averaged.
    """
    outputs, groups = (
        target.columns or ["prediction"],
        predictions.groupby([*within, "subject"], sort=False),
    )
    means, people = groups[outputs].mean(), groups.size().to_frame("n_windows")
    if "label" in predictions:
        people["label"] = groups["label"].first().where(groups["label"].nunique() == 1)
    people["prediction"] = target.answers(means.to_numpy())
    return people.join(means[target.columns]).reset_index()


def people_table(windows: pd.DataFrame, target: Target) -> pd.DataFrame:
    """From `predict`'s rows. As in scoring, rejected windows do not count, unless all of them are.

    A recording without a subject stands for a person.
    """
    windows = windows.assign(subject=windows["subject"].fillna(windows["recording"]))
    is_usable = ~windows["rejected"]
    used = windows[is_usable | ~is_usable.groupby(windows["subject"]).transform("any")]
    people, groups = by_person(used, target).set_index("subject"), used.groupby("subject")
    people["rejected"] = groups["rejected"].all()
    people["missing_channels"] = groups["missing_channels"].agg(lambda own: own.mode()[0])
    if "unfamiliar" in used:
        people["unfamiliar"] = groups["unfamiliar"].mean() > 0.5
    if "doubt" in used:
        people["prediction"], people["doubt"] = None, groups["doubt"].first()
    people = people.reset_index()
    people.attrs = windows.attrs
    return people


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
