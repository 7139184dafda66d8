"""The three sentences that open a report: the score, what drives it, and if it is the brain."""

from evenband.report import verdict
from evenband.report.explanation import in_words
from evenband.report.page import number
from evenband.results.scores import EYES, MUSCLES, Results, Row

_NEAR = 2 / 3  # of the way from chance to the model's score
_PARTS = {
    EYES: ("the eyes", "slow signal near the eyes"),
    MUSCLES: ("muscle", "signal above 45 Hz"),
}


def answer(content: Results, is_decoder: bool = False) -> list[str]:
    """A doubt about artefacts comes first."""
    model = subject_of(content, is_decoder)
    score = verdict.of_decoder(content) if is_decoder else verdict.of_best(content)
    doubt = artefact_warning(content, model)
    drivers = _drivers(content, model)
    return [doubt, score, drivers] if doubt else [score, drivers, _artefacts(content, model)]


def subject_of(content: Results, is_decoder: bool = False) -> Row:
    return content.results[0] if is_decoder else verdict.contenders(content)[0]


def is_above_chance(content: Results, row: Row) -> bool:
    return row.headline.ci[0] > content.level


def artefact_warning(content: Results, model: Row) -> str | None:
    """If a control beats chance, and gets most of the way to `model` or is not clearly behind."""

    def is_near(control: Row) -> bool:
        gain, lead = (
            control.headline.score - content.level,
            verdict.difference(content, model, control),
        )
        is_level = bool(lead and lead[0] <= 0)
        return is_level or gain >= _NEAR * (model.headline.score - content.level)

    near = [c for c in _controls(content, model) if is_above_chance(content, c) and is_near(c)]
    if not near:
        return None
    sources = " or ".join(_PARTS[control.model][0] for control in near)
    return (
        f"This may be {sources} and not the brain: {_reached(near)}, against "
        f"{number(model.headline.score)} for {verdict.marked(model)}."
    )


def _controls(content: Results, model: Row) -> list[Row]:
    return [row for row in verdict.ranked(content) if row.model in _PARTS and row is not model]


def _reached(controls: list[Row]) -> str:
    return " and ".join(
        f"the {_PARTS[each.model][1]} alone ({each.model}) scores {number(each.headline.score)}"
        for each in controls
    )


def _drivers(content: Results, model: Row) -> str:
    if not is_above_chance(content, model):
        return "That may be chance, so nothing can be said of what drives it."
    if model.explanation is None or not max(model.explanation.channels.values()):
        return "That is above chance, but no single channel or band accounts for it."
    return f"That is above chance, and is carried most by {in_words(model.explanation)}."


def _artefacts(content: Results, model: Row) -> str:
    controls = _controls(content, model)
    unchecked = [
        source for name, (source, _) in _PARTS.items() if all(c.model != name for c in controls)
    ]
    if not controls:
        return "No control was scored for the eyes or for muscle, so neither is ruled out."
    rest = f"; no control was scored for {unchecked[0]}" if unchecked else ""
    if content.task.get("ocular") and any(control.model == EYES for control in controls):
        rest += "; ocular cleaning may have left more of the eyes elsewhere than at the forehead"
    if telling := [control for control in controls if is_above_chance(content, control)]:
        return f"Artefacts may play a part, but fall short of it: {_reached(telling)}{rest}."
    sources = " or ".join(_PARTS[control.model][0] for control in controls)
    return f"There is no clear sign that {sources} could give the answer away{rest}."
