"""What `results.json` says of the people: who was kept, and what the groups are like."""

from evenband.results.record import Interval, Result


class Kept(Result):
    """Of one class. A person is lost if none of their windows of it is scored."""

    label: str
    people_kept: int
    people_lost: int
    windows_kept: int
    windows_lost: int
    """Over the `reject` limit."""
    reasons: dict[str, int]
    """How many people were lost for each."""


class Spread(Result):
    n: int
    mean: float | None = None
    sd: float | None = None


class Covariate(Result):
    """In each group: a class, or the lower or upper half of a number."""

    name: str
    spread: dict[str, Spread] | None = None
    """Of a measure, by group."""
    counts: dict[str, dict[str, int]] | None = None
    """Of a category, by value and then by group."""
    p_value: float | None = None
    """That the groups are alike. There is none where people are in several groups."""
    test: str | None = None


class Subgroup(Result):
    """The model's usual predictions, scored on those with one value of a covariate."""

    n_people: int
    balanced_accuracy: float | None = None
    """None unless the subgroup has every class."""
    r2: float | None = None
    ci: Interval | None = None
    recall: dict[str, float] | None = None
    mae: float | None = None
