"""`results.json`."""

from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import ConfigDict

from evenband.results.cohort import Covariate, Kept, Subgroup
from evenband.results.curve import LearningCurve, OverPeople
from evenband.results.explanation import Erp, Explanation
from evenband.results.record import Interval, Record, Result
from evenband.settings import KeyValues

Role = Literal[
    "encoder",
    "stack",
    "method",
    "decoder",
    "calibrated",
    "twin",
    "baseline",
    "artefact",
    "covariates",
    "chance",
]
EYES, MUSCLES = "eye-artefacts", "muscle-artefacts"
Overlap = bool | Literal["unknown"]
"""Whether pretraining, or a stored decoder, saw the test data. Only False is clean."""
OVERLAP_MEANINGS: dict[Overlap, str] = {
    True: "Trained on data that it is tested on",
    "unknown": "Not known to be trained without the test people",
}
Chosen = Mapping[str, int | float | Mapping[str, float]]
"""What one fold chose, such as an epoch, or each model's share."""


def worst(states: Iterable[Overlap]) -> Overlap:
    return max(states, key=[False, "unknown", True].index, default=False)


class Roc(Result):
    """The corners of the curve."""

    sensitivity: list[float]
    specificity: list[float]


class Points(Result):
    """Of a number: a point for each person, or for a sample of the windows."""

    true: list[float]
    predicted: list[float]


class Scores(Result):
    """Each metric is a key of its own, beside these."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]

    balanced_accuracy: float | None = None
    r2: float | None = None
    ci: Interval
    """Of `score`."""
    intervals: dict[str, Interval] | None = None
    """By metric, for a number and for one prediction a person."""
    ci_over: str | None = None
    p_value: float | None = None
    recall: dict[str, float] | None = None
    confusion: list[list[int]] | list[list[float]] | None = None
    roc: Roc | None = None
    points: Points | None = None
    n_windows: int
    per_subject: dict[str, float] | None = None
    per_recording: dict[str, float] | None = None
    sd: dict[str, float] | None = None
    per_seed: dict[str, list[float]] | None = None
    per_person: "Scores | None" = None

    def metric(self, name: str) -> float:
        return getattr(self, name)

    @property
    def score(self) -> float:
        """Balanced accuracy, or `r2` for a number."""
        return self.metric("balanced_accuracy" if self.r2 is None else "r2")

    @property
    def headline(self) -> "Scores":
        """What models are ranked and compared by: people where the label is theirs."""
        return self.per_person or self


class Procedure(Result):
    """What a model's fits really did, where the settings leave that open."""

    reference: str | list[str]
    ocular_sources: list[int] | None = None
    """How many each fold removed."""
    schedule: KeyValues | None = None
    """Of training on the labels by gradient descent."""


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
    procedure: Procedure | None = None
    explanation: Explanation | None = None
    subgroups: dict[str, dict[str, Subgroup]] | None = None
    """By covariate, and then by its value."""
    over_people: OverPeople | None = None
    """Of `per_subject`, where each person has a model of their own."""


class Comparison(Result):
    model: str
    against: str
    difference: float
    """Of the headline scores."""
    ci: Interval


class Confound(Result):
    """Something other than the brain that gives the label away."""

    name: str
    balanced_accuracy: float | None = None
    """What it alone reaches."""
    r2: float | None = None
    p_value: float | None = None
    description: str


class FoldGroups(Result):
    train: list[str]
    validation: list[str]
    test: list[str]


class Results(Record):
    results: list[Row]
    comparisons: list[Comparison]
    cohort: list[Kept] = []
    groups: list[Covariate] | None = None
    confounds: list[Confound] = []
    restrictions: list[str] = []
    """What was taken from the signal because only some classes have it."""
    notches: list[float] = []
    """The mains frequencies that were removed, in Hz."""
    not_scored: list[str] = []
    """Why a usual control is missing."""
    erp: Erp | None = None
    curves: list[LearningCurve] | None = None
    sites: dict[str, tuple[float, float, float]] = {}
    """Where the channels lie, in metres in MNE's head frame."""
    repeats: int = 1
    classes: list[str]
    """Empty for a number."""
    positive: str | None = None
    unit: str
    folds: list[FoldGroups]
    seeds: list[int]
    models: KeyValues

    @property
    def is_number(self) -> bool:
        return not self.classes

    @property
    def is_by_person(self) -> bool:
        return self.results[0].per_person is not None

    @property
    def is_external(self) -> bool:
        """Whether the first row is a stored decoder's, which was not fitted on this cohort."""
        return self.results[0].role == "decoder"

    @property
    def is_within(self) -> bool:
        return self.task.get("split") == "within"

    @property
    def label(self) -> str:
        """What is predicted, as the table's column names it."""
        name = self.task.get("label")
        return "label" if name in (None, "events") else str(name)

    @property
    def measure(self) -> str:
        """The name of `Scores.score`, within a sentence."""
        return "R²" if self.is_number else "balanced accuracy"

    @property
    def level(self) -> float:
        """The score of a model that knows nothing."""
        return 0.0 if self.is_number else 1 / len(self.classes)
