"""The scores in a few plain sentences, which claim no more than the intervals allow."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from evenband.report.page import number, span
from evenband.results.scores import OVERLAP_MEANINGS, Confound, Overlap, Results, Row
from evenband.text import counted, listed

MARKS: dict[Overlap, str] = {True: "†", "unknown": "‡"}
_MOST_TWINS = 4


def ranked(content: Results) -> list[Row]:
    """The models, best first, without chance."""
    models = [result for result in content.results if result.role != "chance"]
    return sorted(models, key=lambda result: -result.balanced_accuracy)


def mark(overlap: Overlap) -> str:
    return f" {MARKS[overlap]}" if overlap else ""


def marked(result: Row) -> str:
    return result.model + mark(result.overlap)


def overlap_warnings(models: Iterable[tuple[str, Overlap]]) -> list[str]:
    known = list(dict.fromkeys(models))
    return [
        f"{MARKS[state]} {meaning}, so the score may be inflated: {', '.join(names)}."
        for state, meaning in OVERLAP_MEANINGS.items()
        if (names := [name for name, overlap in known if overlap == state])
    ]


def confound_warnings(confounds: Sequence[Confound]) -> list[str]:
    return [f"Confound: {each.description} A model may be reading that." for each in confounds]


def sentences(content: Results) -> list[str]:
    calibrated = [result for result in ranked(content) if result.role == "calibrated"]
    best, *others = (result for result in ranked(content) if result not in calibrated)
    level = 1 / len(content.classes)
    score = (
        f"a balanced accuracy of {number(best.balanced_accuracy)} on "
        f"{'test' if best.overlap else 'held-out'} {content.unit}s "
        f"(95% interval {span(best.ci)}; chance is {number(level)})"
    )
    said = [
        f"The best model is {marked(best)}, with {score}."
        if others
        else f"{marked(best)} has {score}."
    ]
    if all(result.ci[0] <= level for result in (best, *others)):
        said.append("No model is clearly above chance." if others else "That may be chance.")
    if others:
        said.append(_lead(content, best, others[0]))
    by_name = {result.model: result for result in (best, *others)}
    pairs = [(by_name[twin.twin_of], twin) for twin in by_name.values() if twin.twin_of in by_name]
    said += [_pretraining(content, *pair) for pair in pairs[:_MOST_TWINS]]
    said += [members(result) for result in (best, *others) if result.role == "stack"]
    said += content.restrictions
    if calibrated:
        unit, top = content.unit, calibrated[0]
        said.append(
            f"Centred on each test {unit}'s own unlabelled windows, {marked(top)} reaches "
            f"{number(top.balanced_accuracy)}. That assumes the training data's mix of classes "
            f"in every {unit}, and is not comparable with the other scores."
        )
    if best.ci_over != "subject":
        n_subjects = len(best.per_subject or ())
        have = f"With {counted(n_subjects, 'subject')}" if n_subjects else "With no subject named"
        said.append(
            f"{have}, the intervals are over {best.ci_over}s and say nothing of other people."
        )
    return said


def members(stack: Row) -> str:
    shares: Counter[str] = Counter()
    for chosen in stack.chosen:
        shares.update(chosen["models"] if isinstance(chosen["models"], Mapping) else {})
    parts = (f"{name} ({share / len(stack.chosen):.0%})" for name, share in shares.most_common())
    return f"Without its test groups, {stack.model} chose on average {', '.join(parts)}."


def of_decoder(content: Results) -> str:
    own = content.results[0]
    return (
        f"This decoder tells {listed(content.classes)} apart with {marked(own)}. "
        f"Cross-validated on {counted(own.n_windows, 'window')}, its balanced accuracy is "
        f"{number(own.balanced_accuracy)} (95% interval {span(own.ci)})."
    )


def difference(content: Results, first: Row, second: Row) -> list[float] | None:
    """The interval of how far `first` is ahead of `second`."""
    for found in content.comparisons:
        pair, (low, high) = (found.model, found.against), found.ci
        if pair == (first.model, second.model):
            return [low, high]
        if pair == (second.model, first.model):
            return [-high, -low]
    return None


def _lead(content: Results, best: Row, second: Row) -> str:
    lead = best.balanced_accuracy - second.balanced_accuracy
    if not round(lead, 3):
        return f"It ties with {marked(second)}."
    said = f"It leads {marked(second)} by {number(lead)}"
    if best.ci[0] > second.ci[1]:
        return f"{said}, and their intervals do not overlap."
    paired = difference(content, best, second)
    if paired and paired[0] > 0:
        return (
            f"{said}. Their intervals overlap, but compared on the same windows the lead holds "
            f"({span(paired, signed=True)})."
        )
    return f"{said}, but their intervals overlap, so the order could change with more data."


def _pretraining(content: Results, model: Row, twin: Row) -> str:
    gain = model.balanced_accuracy - twin.balanced_accuracy
    paired = difference(content, model, twin)
    if paired and paired[0] > 0:
        verdict = "Pretraining helped"
    elif paired and paired[1] < 0:
        verdict = "Pretraining did harm"
    else:
        verdict = "Pretraining made no clear difference"
    return (
        f"{verdict}: {marked(model)} scores {number(model.balanced_accuracy)} against "
        f"{number(twin.balanced_accuracy)} for its untrained twin ({number(gain, signed=True)}, "
        f"interval {span(paired, signed=True)})."
    )
