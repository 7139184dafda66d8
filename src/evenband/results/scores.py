"""`results.json`."""

from collections.abc import Mapping
from typing import Literal

from pydantic import ConfigDict

from evenband.results.record import Interval, Record, Result
from evenband.settings import Table

Role = Literal["encoder", "stack", "method", "calibrated", "twin", "baseline", "chance"]
Chosen = Mapping[str, int | float | Mapping[str, float]]
"""What one fold chose, such as an epoch, or each model's share."""


class Scores(Result):
    """Each metric is a key of its own, beside these."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]

    balanced_accuracy: float
    ci: Interval
    ci_over: str | None = None
    recall: dict[str, float]
    confusion: list[list[int]] | list[list[float]]
    n_windows: int
    per_subject: dict[str, float] | None = None
    per_recording: dict[str, float] | None = None
    sd: dict[str, float] | None = None
    per_seed: dict[str, list[float]] | None = None
    per_person: "Scores | None" = None

    def metric(self, name: str) -> float:
        return getattr(self, name)


class Row(Scores):
    model: str
    role: Role
    mode: str
    overlap: bool = False
    twin_of: str | None = None
    chosen: list[Chosen] = []
    chosen_on: list[str] = []
    """The units that the inner folds really held out."""
    remarks: list[str] = []


class Comparison(Result):
    model: str
    against: str
    difference: float
    ci: Interval


class FoldGroups(Result):
    train: list[str]
    validation: list[str]
    test: list[str]


class Results(Record):
    results: list[Row]
    comparisons: list[Comparison]
    classes: list[str]
    unit: str
    folds: list[FoldGroups]
    seeds: list[int]
    models: Table
