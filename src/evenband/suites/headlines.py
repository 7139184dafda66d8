"""A suite's results as its tables rank them: per person where the label is the person's."""

from collections.abc import Mapping
from typing import Any

from evenband.evaluation.metrics import METRICS, NUMBER_METRICS, metrics_of

Record = Mapping[str, Any]
"""A part of `benchmark.json`."""

EVERY_METRIC = METRICS | NUMBER_METRICS
_FIGURES = (*EVERY_METRIC, "ci", "p_value", "sd")


def figures(scores: Record) -> dict[str, Any]:
    """The metrics and their uncertainty, without the rest."""
    own = {"sd": None} | {key: scores[key] for key in _FIGURES if key in scores}
    return own | ({"per_person": figures(scores["per_person"])} if "per_person" in scores else {})


def headlined(result: Record, asked: str | None = None) -> dict[str, Any]:
    """With `score`: the `metric` that is `asked` for if the task has it, or else its first."""
    own = figures(result.get("per_person", result))
    metric = asked if asked in own else next(iter(metrics_of("r2" in own)))
    assert metric is not None
    sd = own["sd"] and own["sd"] | {"score": own["sd"][metric]}
    return {
        **result,
        **own,
        "metric": metric,
        "score": own[metric],
        "sd": sd,
        "sign": EVERY_METRIC[metric].sign,
    }


def as_shown(content: Record) -> dict[str, Any]:
    """`benchmark.json`, with every result and chance level headlined."""

    def each(part: Record) -> dict[str, Any]:
        return {**part, "results": [headlined(row, content["metric"]) for row in part["results"]]}

    tasks = [
        task
        | ({"chance": headlined(task["chance"], content["metric"])} if "chance" in task else {})
        for task in content["tasks"]
    ]
    return each(content) | {"tasks": tasks, "sweeps": list(map(each, content["sweeps"]))}


def title(content: Record, is_asked: bool = True, starts: bool = True) -> str:
    """What `score` is on these tasks; or, unless `is_asked`, what their intervals are of."""
    levels = [task["chance"] for task in content["tasks"] if "chance" in task]
    metrics = (
        headlined(level, content["metric"] if is_asked else None)["metric"] for level in levels
    )
    names = (EVERY_METRIC[metric].title for metric in dict.fromkeys(metrics))
    text = " or ".join(name if name.isupper() else name[0].lower() + name[1:] for name in names)
    by_person = ["per_person" in level for level in levels]
    if any(by_person):
        text += " per person" if all(by_person) else " (per person where the label is theirs)"
    return text[:1].upper() + text[1:] if starts else text
