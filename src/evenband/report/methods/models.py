"""Each model that was scored, and how it learned from the labels."""

from collections.abc import Iterator, Mapping

from evenband.models.shipped import BASE
from evenband.report import verdict
from evenband.results.scores import EYES, MUSCLES, OVERLAP_MEANINGS, Results, Row
from evenband.settings import KeyValues
from evenband.text import counted, joined

_RIDGE, _TANGENT = "ridge regression on", "in the tangent space (Barachant et al., 2012)"
_KNOWN = {
    "bandpower": f"{_RIDGE} each channel's log Welch power in five bands from 1 to 45 Hz",
    "spectrum": f"{_RIDGE} each channel's log Welch spectrum from 1 to 45 Hz",
    "whitened": f"{_RIDGE} the log spectra of the spatially whitened channels",
    "riemann": f"{_RIDGE} band-wise covariances, {_TANGENT}",
    "lagged": f"{_RIDGE} the covariances of the channels and their delayed copies, {_TANGENT}",
    "xdawn": f"{_RIDGE} xDAWN covariances (Rivet et al., 2009), {_TANGENT}",
    "waveform": f"{_RIDGE} each channel's slow waveform",
    "cca": "filter-bank canonical correlation analysis (Chen et al., 2015) at frequencies that "
    "were chosen on the training labels",
    "trees": "extremely randomised trees (Geurts et al., 2006) on each channel's spectral and "
    "statistical descriptors",
    BASE: f"{_RIDGE} the answers of a network that evenband ships, which was tuned on six public "
    "datasets",
    "network": "a small convolutional network, trained from scratch",
    EYES: f"{_RIDGE} the signal below 4 Hz from any EOG and from electrodes on the forehead and "
    "temples",
    MUSCLES: f"{_RIDGE} each channel's log power above 45 Hz, clear of the mains",
}
_OBJECTIVES = {
    "fame": "FAME's objective (arXiv:2608.01898)",
    "mae": "masked autoencoding",
    "brainpro": "BrainPro's objective (Ding et al., 2025)",
    "prime": "an objective after EEG-PRIME (Zhang et al., 2026), which uses labels",
}
_ROLES = {
    "method": "the authors' own method, fitted anew in each fold",
    "decoder": "a stored decoder, which had been fitted before this analysis",
    "covariates": "a linear model of the covariates alone",
    "calibrated": "that model with each person's features centred on their own unlabelled windows",
}
_MODES = {
    "probe": "read by a linear probe on its frozen features",
    "finetune": "trained as a whole with a new head",
    "lora": "tuned through low-rank adapters (Hu et al., 2021) with a new head",
    "zero-shot": "used zero-shot, from the classes' descriptions",
}
_CONTROLS = ("baseline", "twin", "artefact", "covariates")


def models(content: Results) -> Iterator[str]:
    for row in _main(content):
        yield from _described(content, row)
    for state, meaning in OVERLAP_MEANINGS.items():
        if names := [row.model for row in content.results if row.overlap == state]:
            yield f"{meaning}, so that the score may be inflated: {joined(names)}."


def controls(content: Results) -> Iterator[str]:
    main = [row.model for row in _main(content)]
    for row in content.results:
        if row.role != "chance" and row.model not in main:
            yield from _described(content, row)
    yield from content.not_scored
    yield (
        "The recording setup, the time of recording and the other columns of any label table were "
        "each tested as the sole predictor." + " None stood out." * (not content.confounds)
    )
    yield from (confound.description for confound in content.confounds)


def _main(content: Results) -> list[Row]:
    first, *others = content.results
    return [first, *(row for row in others if row.role not in (*_CONTROLS, "chance"))]


def _described(content: Results, row: Row) -> Iterator[str]:
    identity = content.models[row.model]
    if row.role == "stack":
        yield (
            f"“{row.model}” was a weighted sum of the outputs of several models. The non-negative "
            f"weights minimised the {'squared error' if content.is_number else 'log loss'} on "
            "held-out training data."
        )
        yield verdict.members(row)
        for name in verdict.shares(row):
            if name in _KNOWN and name not in content.models:
                yield f"“{name}” was {_KNOWN[name]}."
    elif row.role in _ROLES:
        yield f"“{row.model}” was {_ROLES[row.role]}."
    elif row.model in _KNOWN and row.role in _CONTROLS:
        changes = _settings(identity) if isinstance(identity, Mapping) else ""
        yield f"“{row.model}” was {_KNOWN[row.model]}{changes}."
    else:
        yield f"“{row.model}” was {_origin(content, row)}. It was {_MODES[row.mode]}."
    if schedule := row.procedure and row.procedure.schedule:
        yield f"It learned the labels {_schedule(schedule)}, and its best epoch was kept."


def _origin(content: Results, row: Row) -> str:
    identity = content.models[row.model]
    if row.role == "twin":
        return "the same network with random weights" if row.twin_of else "an untrained network"
    if isinstance(identity, Mapping) and "objective" in identity:
        kind = identity["objective"].get("kind")
        return (
            f"an encoder{_settings(identity['encoder'])} that was pretrained within each fold, "
            f"without the test data, by {_OBJECTIVES.get(kind, f'the objective “{kind}”')}, on "
            f"windows of {identity['window']:g} s, {_schedule(identity['training'])}"
        )
    has_twin = any(each.twin_of == row.model for each in content.results)
    return "an encoder that had been pretrained before" if has_twin else "a network"


def _schedule(schedule: KeyValues) -> str:
    steps, epochs, tokens = schedule["steps"], schedule["epochs"], schedule.get("batch_tokens")
    length = counted(steps, "step") if steps else f"{epochs:g} epoch{'s' * (epochs != 1)}"
    batch = counted(tokens, "token") if tokens else counted(schedule["batch_size"], "window")
    return (
        f"with AdamW for {length}, in batches of {batch}, at a peak learning rate of "
        f"{schedule['learning_rate']:g}"
    )


def _settings(description: Mapping[str, object]) -> str:
    given = [f"{key} = {value}" for key, value in description.items() if key != "kind"]
    return f" ({', '.join(given)})" if given else ""
