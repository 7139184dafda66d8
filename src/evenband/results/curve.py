"""Scores that use some of the test person's own labels."""

from typing import Literal

from evenband.results.record import Interval, Result

NOT_COMPARABLE = (
    "These scores use each test person's own labels, so they are not comparable with scores on new "
    "people."
)
ONE_STRETCH = (
    "Most people have some class in one unbroken stretch, so drift alone could tell it from the "
    "others."
)


class OverPeople(Result):
    """Of each person's own score. The interval is that of the mean."""

    mean: float
    sd: float | None = None
    ci: Interval | None = None
    n_people: int


class CurvePoint(OverPeople):
    """Balanced accuracy on the later trials, after learning from so many of the first."""

    trials: int
    method: Literal["adapted", "alone"]
    gain: OverPeople | None = None
    """Over the decoder that has had none of them."""
    per_subject: dict[str, float]


class LearningCurve(Result):
    model: str
    points: list[CurvePoint]
    left_out: list[str]
    """People with too few trials."""
    note: str

    def pairs(self) -> list[tuple[CurvePoint, CurvePoint | None]]:
        """For each number of trials: adapted to them, and trained on them alone."""
        alone = {point.trials: point for point in self.points if point.method == "alone"}
        return [(p, alone.get(p.trials)) for p in self.points if p.method == "adapted"]
