"""`people.csv`: a row for each person, with what every model made of them."""

from collections.abc import Mapping

import pandas as pd

from evenband.data.names import natural_key
from evenband.data.target import Target
from evenband.decoding.predictions import by_person
from evenband.evaluation.regression import runs_of


def roster(
    predictions: Mapping[str, pd.DataFrame], target: Target, covariates: pd.DataFrame | None
) -> pd.DataFrame:
    """The first model's columns are plain, and the others' end in its name. Runs are averaged."""
    (first, windows), *others = predictions.items()
    people = by_person(windows, target).set_index("subject")
    people["n_windows"] //= windows.groupby(runs_of(windows)).ngroups
    people.insert(2, "model", first)
    if target.is_number:
        people["error"] = people["prediction"] - people["label"]
    else:
        people["correct"] = people["prediction"] == people["label"]
    people["overlap"] = windows["overlap"].iloc[0]
    for name, table in others:
        answers = by_person(table, target).set_index("subject")[["prediction", *target.columns]]
        people = people.join(answers.add_suffix(f" ({name})"))
    if covariates is not None:
        taken = covariates.columns.intersection([*people, "subject"])
        people = people.join(covariates.rename(columns={n: f"{n} (of the table)" for n in taken}))
    return people.loc[sorted(people.index, key=natural_key)].reset_index()
