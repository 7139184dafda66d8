"""What a MODEL string stands for."""

import difflib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenband.api import outside
from evenband.api.auto import AUTO, Auto
from evenband.api.encoder_table import addressed, encoder_table, short_name
from evenband.api.job import Job
from evenband.api.model_kinds import (
    Context,
    Described,
    Given,
    Model,
    Stored,
    ToPretrain,
    Untrained,
    members_of,
)
from evenband.errors import EvenbandError
from evenband.evaluation.decoder import DESCRIPTION
from evenband.models.checkpoint import CONFIG, WEIGHTS, Checkpoint
from evenband.models.encoder import Encoder
from evenband.models.hub import download
from evenband.models.registry import BASELINES, ENCODERS
from evenband.models.wrapped import Wrapped
from evenband.progress import say
from evenband.training.recipes import RECIPES

__all__ = ["Context", "Given", "Model", "Stored", "ToPretrain", "resolve_model", "resolve_models"]

NAMES = (AUTO, *BASELINES, *RECIPES)


def resolve_model(model: Any, job: Job) -> Model:
    """`model` is a MODEL string, a folder, an encoder, or any other torch module or function."""
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        return _named(model, job)
    if isinstance(model, os.PathLike):
        return _stored(os.fspath(model), Path(model).expanduser())
    if not callable(model):
        raise EvenbandError(
            f"A {type(model).__name__} is no model. Give a name, a folder, a torch module or a "
            "function."
        )
    if adapted := outside.of_instance(model, job):
        return adapted
    encoder = model if isinstance(model, Encoder) else Wrapped(model)
    return Given(encoder.name if isinstance(encoder, Wrapped) else type(encoder).__name__, encoder)


def resolve_models(models: Any, job: Job) -> list[Model]:
    """One model or several, each followed by its untrained twin, and each name once."""
    given = [
        resolve_model(m, job) for m in (models if isinstance(models, list | tuple) else [models])
    ]
    _check_encoder_table(given, job)
    by_name: dict[str, Model] = {}
    for model in given:
        if model.name in by_name and by_name[model.name].identity() != model.identity():
            model = replace(model, name=f"{model.name} ({len(by_name) + 1})")
        for each in filter(None, (model, model.twin())):
            by_name.setdefault(each.name, each)
    return list(by_name.values())


def _named(name: str, job: Job) -> Model:
    folder, known = Path(name).expanduser(), name.lower()
    is_checkpoint = (folder / CONFIG).is_file()
    if known in NAMES and (name == known or not is_checkpoint):
        if is_checkpoint:
            say(f"{name} is taken as a name. For the folder of that name, write ./{name}.")
        if known == AUTO:
            return Auto.of(job, _named)
        if known in BASELINES:
            return Described(known, {"kind": known}, "baseline")
        return ToPretrain(known, job.recipe(known))
    scheme, colon, rest = name.partition(":")
    match scheme.lower() + colon:
        case "random:":
            model = _named(rest, job)
            if twin := model if model.role == "twin" else model.twin():
                return replace(twin, name=name)
            raise EvenbandError(
                f"{rest} has no untrained twin. Put a recipe or a checkpoint after `random:`."
            )
        case "braindecode:":
            class_name, has_weights, source = rest.partition(":")
            if adapter := outside.CLASSES.get(class_name.lower()):
                return outside.named(name, adapter, source if has_weights else None, job)
            classes = [adapter.class_name() for adapter in outside.CLASSES.values()]
            raise EvenbandError(
                f"There is no adapter for braindecode's {class_name!r}."
                f"{_suggestion(class_name, classes)} Use one of {', '.join(classes)}; in Python, "
                "evenband.Wrapped takes any other module."
            )
        case "hf:":
            return _stored(name, from_hub(rest))
    return _stored(name, folder)


def from_hub(address: str) -> Path:
    """The folder of the checkpoint or decoder at `OWNER/NAME[@REVISION]`."""
    repository, _, revision = address.partition("@")
    return download(repository, [CONFIG, WEIGHTS, DESCRIPTION], revision)


def _stored(name: str, folder: Path) -> Stored:
    if (folder / DESCRIPTION).is_file() and not (folder / CONFIG).is_file():
        # Its encoder may have learned from labels, which no overlap check would notice.
        raise EvenbandError(
            f"{name} is a decoder, but this command takes an encoder. Apply it with `evenband "
            f"predict DATA --model {name}`, or give the model that it was fitted with."
        )
    if (folder / CONFIG).is_file() and b"braindecode_version" in (folder / CONFIG).read_bytes():
        raise EvenbandError(
            f"{name} was saved by braindecode. Name its class too, as in "
            f"braindecode:CBraMod:{name.removeprefix('hf:')}."
        )
    if name and folder.is_dir():
        return Stored(name, Checkpoint(folder))
    names = [*NAMES, *(f"random:{recipe}" for recipe in RECIPES)]
    kinds = {short: adapter.kind for short, adapter in outside.CLASSES.items()}
    meant = _suggestion(kinds.get(name.lower(), name), [*names, *kinds.values()])
    raise EvenbandError(
        f"The model {name!r} is not a folder or a known name.{meant} Give a "
        f"checkpoint folder, a recipe ({', '.join(RECIPES)}), a baseline ({', '.join(BASELINES)}), "
        "auto, random:RECIPE, braindecode:CLASS[:WEIGHTS] or hf:OWNER/NAME."
    )


def _check_encoder_table(models: Sequence[Model], job: Job) -> None:
    """A setting must not miss its model, or reach another, without a word."""
    table, models = job.config.encoder, members_of(models)
    known = {short_name(name) for name in (*ENCODERS, *RECIPES, *(m.name for m in models))}
    for name in addressed(table):
        # One file may serve several commands, so a table need not be for a model of this one.
        if (
            short_name(name) not in known
            and ":" not in name
            and not Path(name).expanduser().is_dir()
        ):
            raise EvenbandError(
                f"[encoder.{name}] names no model.{_suggestion(name, sorted(known))} Use a class, "
                "a recipe, or a MODEL string in quotes."
            )
    for model in models:
        if isinstance(model, Stored):
            kind = ENCODERS.get(model.checkpoint.config["encoder"]["kind"], Encoder)
            if fixed := encoder_table(addressed(table), model.name).keys() - kind.downstream_keys:
                raise EvenbandError(
                    f"`{min(fixed)}` of {model.name} was fixed by its pretraining. Remove it from "
                    "[encoder]; to read another layer, use `layers` in [select]."
                )
    classes = {m.adapter.class_name() for m in models if isinstance(m, outside.Outside)}
    has_recipe = any(isinstance(model, ToPretrain | Untrained) for model in models)
    if classes and len(classes) + has_recipe > 1 and (plain := encoder_table(table)):
        raise EvenbandError(
            f"`{min(plain)}` in [encoder] would change each of these different models. Put it in "
            f"a table for the one that is meant, such as [encoder.{min(classes)}]."
        )


def _suggestion(name: str, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in known}
    closest = difflib.get_close_matches(name.lower(), spellings, 1, cutoff=0.7)
    return f" Did you mean {spellings[closest[0]]}?" if closest else ""
