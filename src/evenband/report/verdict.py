"""The scores in a few plain sentences, which claim no more than the intervals allow."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from evenband.report.page import number, span
from evenband.results.curve import NOT_COMPARABLE
from evenband.results.scores import OVERLAP_MEANINGS, Confound, Overlap, Results, Row, Scores
from evenband.text import counted, listed

MARKS: dict[Overlap, str] = {True: "†", "unknown": "‡"}
_MOST_TWINS = 4
_NO_CONTENDERS = ("calibrated", "artefact", "covariates")
_TRAINING_PEOPLE: dict[Overlap, str] = {
    False: "Its training data has none of this cohort's recordings or subject names.",
    "unknown": "No recording of this cohort was found in its training data, but names cannot show "
    "that the people differ. If you know that they do, the score stands.",
    True: "Some of this cohort is in its training data, so this is no external validation.",
}


def ranked(content: Results) -> list[Row]:
    """The models, best first, without chance."""
    models = [result for result in content.results if result.role != "chance"]
    return sorted(models, key=lambda result: -result.headline.score)


def mark(overlap: Overlap) -> str:
    return f" {MARKS[overlap]}" if overlap else ""


def marked(result: Row) -> str:
    return result.model + mark(result.overlap)


def with_interval(scores: Scores, metric: str, decimals: int = 3, between: str = " ") -> str:
    interval = (scores.intervals or {}).get(metric)
    ends = f"{between}({span(interval, decimals)})" if interval else ""
    return number(scores.metric(metric), decimals) + ends


def counts_of(scores: Scores) -> np.ndarray:
    """The confusion table of one run; of several, their mean."""
    counts = np.array(scores.confusion, float)
    return counts * scores.n_windows / counts.sum()


def a_score(content: Results, result: Row) -> str:
    """As in `a balanced accuracy of 0.812 per person`."""
    each = " per person" * content.is_by_person
    article = "an" if content.is_number else "a"
    return f"{article} {content.measure} of {number(result.headline.score)}{each}"


def in_practice(content: Results, result: Row) -> list[str]:
    """How many people were right, or how far off the numbers are."""
    scores = result.headline
    if content.is_number:
        guess = next(each for each in content.results if each.role == "chance").headline
        return [
            f"Its mean absolute error is {with_interval(scores, 'mae', 2)}, against "
            f"{number(guess.metric('mae'), 2)} for predicting the training mean, and its "
            f"correlation with the truth is {with_interval(scores, 'correlation', 2)}."
        ]
    if not content.is_by_person:
        return []
    said = (
        f"It is right for {np.trace(counts_of(scores)).round(1):g} of {scores.n_windows:,} people"
    )
    if content.positive:
        said += (
            f": with “{content.positive}” as the positive class, sensitivity is "
            f"{with_interval(scores, 'sensitivity', 2)} and specificity "
            f"{with_interval(scores, 'specificity', 2)}"
        )
    return [f"{said}."]


def overlap_warnings(models: Iterable[tuple[str, Overlap]]) -> list[str]:
    known = list(dict.fromkeys(models))
    return [
        f"{MARKS[state]} {meaning}, so the score may be inflated: {', '.join(names)}."
        for state, meaning in OVERLAP_MEANINGS.items()
        if (names := [name for name, overlap in known if overlap == state])
    ]


def confound_warnings(confounds: Sequence[Confound]) -> list[str]:
    return [f"Confound: {each.description} A model may be reading that." for each in confounds]


def zero_shot_notes(content: Results) -> list[str]:
    """How the words of each class were taken, or why they had no answer."""
    rows = [row for row in content.results if row.mode == "zero-shot" and row.role == "encoder"]
    return [f"{row.model}: {remark}" for row in rows for remark in row.remarks]


def contenders(content: Results) -> list[Row]:
    """The models that may be called the best, best first. A stored decoder is always first."""
    rows = [result for result in ranked(content) if result.role not in _NO_CONTENDERS]
    return sorted(rows, key=lambda row: row.role != "decoder") or ranked(content)


def of_best(content: Results) -> str:
    best, *others = contenders(content)
    own = best.headline
    p = f"; p = {number(own.p_value, 4)}" if own.p_value else ""
    tested = f"{'test' if best.overlap else 'held-out'} {content.unit}s"
    tested = f"this cohort's {content.unit}s" if content.is_external else tested
    tested = "each person's own later trials" if content.is_within else tested
    score = (
        f"{a_score(content, best)} on {tested} "
        f"(95% interval {span(own.ci)}; {_guess(content)} is {number(content.level)}{p})"
    )
    if content.is_external:
        return f"The stored decoder {marked(best)} has {score}."
    if others:
        return f"The best model is {marked(best)}, with {score}."
    return f"{marked(best)} has {score}."


def sentences(content: Results) -> list[str]:
    """The first is `of_best`."""
    calibrated = [result for result in ranked(content) if result.role == "calibrated"]
    best, *others = contenders(content)
    said = [of_best(content), *in_practice(content, best), *of_transfer(content)]
    if others and all(result.headline.ci[0] <= content.level for result in (best, *others)):
        said.append(f"No model is clearly above {_guess(content)}.")
    if others:
        said.append((_against_local if content.is_external else _lead)(content, best, others[0]))
    by_name = {result.model: result for result in (best, *others)}
    pairs = [(by_name[twin.twin_of], twin) for twin in by_name.values() if twin.twin_of in by_name]
    said += [_pretraining(content, *pair) for pair in pairs[:_MOST_TWINS]]
    said += [members(result) for result in (best, *others) if result.role == "stack"]
    said += content.restrictions + [NOT_COMPARABLE] * content.is_within
    if calibrated:
        unit, top = content.unit, calibrated[0]
        said.append(
            f"Centred on each test {unit}'s own unlabelled windows, {marked(top)} reaches "
            f"{number(top.headline.score)}. That assumes the training data's mix of classes "
            f"in every {unit}, and is not comparable with the other scores."
        )
    if best.ci_over != "subject":
        n_subjects = len(best.per_subject or ())
        have = f"With {counted(n_subjects, 'subject')}" if n_subjects else "With no subject named"
        said.append(
            f"{have}, the intervals are over {best.ci_over}s and say nothing of other people."
        )
    return said


def of_transfer(content: Results) -> list[str]:
    """Of a stored decoder, whether it has seen this cohort."""
    own = content.results[0]
    said = f"{own.model} was not fitted again. {_TRAINING_PEOPLE[own.overlap]}"
    return [said] * content.is_external


def members(stack: Row) -> str:
    shares: Counter[str] = Counter()
    for chosen in stack.chosen:
        shares.update(chosen["models"] if isinstance(chosen["models"], Mapping) else {})
    parts = (f"{name} ({share / len(stack.chosen):.0%})" for name, share in shares.most_common())
    return f"Without its test groups, {stack.model} chose on average {', '.join(parts)}."


def of_decoder(content: Results) -> str:
    own = content.results[0]
    does = (
        f"predicts {content.label}"
        if content.is_number
        else f"tells {listed(content.classes)} apart"
    )
    n_tested = own.headline.n_windows
    tested = f"{n_tested:,} people" if content.is_by_person else counted(n_tested, "window")
    return (
        f"This decoder {does} with {marked(own)}: cross-validated on {tested}, its "
        f"{content.measure} is {number(own.headline.score)} (95% interval {span(own.headline.ci)})."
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


def _guess(content: Results) -> str:
    return "predicting the mean" if content.is_number else "chance"


def _lead(content: Results, best: Row, second: Row) -> str:
    lead = best.headline.score - second.headline.score
    if not round(lead, 3):
        return f"It ties with {marked(second)}."
    said = f"It leads {marked(second)} by {number(lead)}"
    if best.headline.ci[0] > second.headline.ci[1]:
        return f"{said}, and their intervals do not overlap."
    paired = difference(content, best, second)
    if paired and paired[0] > 0:
        same = "people" if content.is_by_person else "windows"
        return (
            f"{said}. Their intervals overlap, but compared on the same {same} the lead holds "
            f"({span(paired, signed=True)})."
        )
    return f"{said}, but their intervals overlap, so the order could change with more data."


def _against_local(content: Results, decoder: Row, local: Row) -> str:
    gain = decoder.headline.score - local.headline.score
    return (
        f"Of the models that were fitted on this cohort, the best is {marked(local)}, with "
        f"{number(local.headline.score)}; the decoder differs by {number(gain, signed=True)} "
        f"({span(difference(content, decoder, local), signed=True)})."
    )


def _pretraining(content: Results, model: Row, twin: Row) -> str:
    gain = model.headline.score - twin.headline.score
    paired = difference(content, model, twin)
    if paired and paired[0] > 0:
        verdict = "Pretraining helped"
    elif paired and paired[1] < 0:
        verdict = "Pretraining did harm"
    else:
        verdict = "Pretraining made no clear difference"
    return (
        f"{verdict}: {marked(model)} scores {number(model.headline.score)} against "
        f"{number(twin.headline.score)} for its untrained twin ({number(gain, signed=True)}, "
        f"interval {span(paired, signed=True)})."
    )
