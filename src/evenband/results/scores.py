"""`results.json`."""

from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import ConfigDict

from evenband.results.record import Interval, Record, Result
from evenband.settings import Table

Role = Literal["encoder", "stack", "method", "calibrated", "twin", "baseline", "chance"]
Overlap = bool | Literal["unknown"]
"""Whether pretraining saw the test data. Only False is clean."""
OVERLAP_MEANINGS: dict[Overlap, str] = {
    True: "Pretrained on data that it is tested on",
    "unknown": "Not known to be trained without the test people",
}
Chosen = Mapping[str, int | float | Mapping[str, float]]
"""What one fold chose, such as an epoch, or each model's share."""


def worst(states: Iterable[Overlap]) -> Overlap:
    return max(states, key=[False, "unknown", True].index, default=False)


class Scores(Result):
    """Each metric is a key of its own, beside these."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]

    balanced_accuracy: float
    ci: Interval
    ci_over: str | None = None
    p_value: float | None = None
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
    overlap: Overlap = False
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


class Confound(Result):
    """Something other than the brain that tells the classes apart."""

    name: str
    balanced_accuracy: float
    """What it alone reaches."""
    p_value: float
    description: str


class FoldGroups(Result):
    train: list[str]
    validation: list[str]
    test: list[str]


class Results(Record):
    results: list[Row]
    comparisons: list[Comparison]
    confounds: list[Confound] = []
    restrictions: list[str] = []
    """What was taken from the signal because only some classes have it."""
    repeats: int = 1
    classes: list[str]
    unit: str
    folds: list[FoldGroups]
    seeds: list[int]
    models: Table
