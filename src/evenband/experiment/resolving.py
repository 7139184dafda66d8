"""What a MODEL string stands for."""

import difflib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenband.decoding.decoder import Decoder
from evenband.decoding.learners.own import OwnEstimator, OwnNetwork, is_builder
from evenband.decoding.learners.registry import LEARNERS
from evenband.decoding.stored import DESCRIPTION, WITHIN_A_RUN, read_decoder
from evenband.errors import EvenbandError
from evenband.experiment import braindecode
from evenband.experiment.artefacts import ARTEFACTS, Artefact
from evenband.experiment.encoder_table import addressed, encoder_table, short_name
from evenband.experiment.job import Job
from evenband.experiment.models import AUTO, Auto, Method, Model, OnEncoder
from evenband.experiment.own_code import file_of, imported
from evenband.experiment.sources import (
    Context,
    EncoderSource,
    FeatureSet,
    Instance,
    Stored,
    ToPretrain,
    Untrained,
)
from evenband.models.checkpoint import CONFIG, WEIGHTS, Checkpoint
from evenband.models.encoder import Encoder
from evenband.models.hub import download
from evenband.models.registry import ENCODERS, FEATURE_SETS
from evenband.models.shipped import BASE
from evenband.models.wrapped import Wrapped, detached
from evenband.progress import say
from evenband.storage import checksum
from evenband.training.recipes import RECIPES

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

type ModelLike = str | os.PathLike[str] | Callable[..., object] | BaseEstimator
"""A name, a folder, a torch module, a function or a scikit-learn estimator."""
type ModelsLike = ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike]


def known_names() -> list[str]:
    return [AUTO, BASE, *FEATURE_SETS, *LEARNERS, *ARTEFACTS, *RECIPES]


def resolve_model(model: Any, job: Job) -> Model:
    """`model` is a MODEL string, a folder, or a user's own encoder, estimator or function."""
    if isinstance(model, Model):
        return model
    if path := file_of(model):
        return _of_file(imported(model), path, model.rpartition(":")[2], job)
    if isinstance(model, str):
        return _named(model, job)
    if isinstance(model, os.PathLike):
        return OnEncoder.of(_stored(os.fspath(model), Path(model).expanduser()))
    return _of_object(model, job)


def resolve_models(models: Any, job: Job) -> list[Model]:
    """One model, a list or a dictionary of them; each followed by its twin, and each name once."""
    given = list(_each(models, job))
    _check_encoder_table(given, job)
    by_name: dict[str, Model] = {}
    for model in given:
        model = _beside_the_known(model, job)
        if (earlier := by_name.get(model.name)) and not _is_same(earlier, model):
            model = replace(model, name=f"{model.name} ({len(by_name) + 1})")
        for each in filter(None, (model, model.twin())):
            by_name.setdefault(each.name, each)
    return list(by_name.values())


def resolve_auto(job: Job, resolve: Callable[[str, Job], Model] = resolve_model) -> Auto:
    members = []
    for name in job.config.auto.models:
        if (
            name.lower() in (AUTO, *ARTEFACTS)
            or not (model := resolve(name, job)).has_frozen_features
        ):
            raise EvenbandError(
                f"`auto` stacks frozen features, and {name} has none. Remove it from [auto]."
            )
        members.append(model)
    return Auto(AUTO, "stack", members)


def find_decoder(model: object) -> Decoder | None:
    """The decoder that `model` is or names; None if it is anything else."""
    if isinstance(model, Decoder):
        return detached(model)
    if not isinstance(model, str | os.PathLike) or model in known_names():
        return None
    folder = _folder(model)
    return read_decoder(folder) if (folder / DESCRIPTION).is_file() else None


def load_decoder(model: str | os.PathLike[str] | Decoder) -> Decoder:
    is_path = isinstance(model, str | os.PathLike)
    places = [folder := _folder(model), folder / WITHIN_A_RUN] if is_path else [model]
    for decoder in filter(None, map(find_decoder, places)):
        return decoder
    raise EvenbandError(
        f"{model if is_path else type(model).__name__} is not a decoder: it has no {DESCRIPTION}. "
        "Make one with `evenband fit DATA --model MODEL --out DECODER`, and give that folder."
    )


def encoder_of(model: Model, context: Context, layer: int | None) -> Encoder:
    encoder = model.source.encoder(context)
    return encoder if layer is None else encoder.at_layer(layer)


def _each(models: Any, job: Job) -> Iterator[Model]:
    if isinstance(found := imported(models), Mapping):
        file = file_of(models)
        for name, model in found.items():
            resolved = _of_file(model, file, name, job) if file else resolve_model(model, job)
            yield replace(resolved, name=str(name))
    elif isinstance(models, list | tuple):
        for model in models:
            yield from _each(model, job)
    else:
        yield resolve_model(models, job)


def _is_same(first: Model, second: Model) -> bool:
    return first.identity() is not None and first.identity() == second.identity()


def _beside_the_known(model: Model, job: Job) -> Model:
    """A user's model does not take the name of a control, which would then be left out."""
    if model.name in (*FEATURE_SETS, *LEARNERS, *ARTEFACTS, "chance") and (
        model.name == "chance" or not _is_same(model, _named(model.name, job))
    ):
        say(f"{model.name} is the name of a control, so yours is called {model.name} (yours).")
        return replace(model, name=f"{model.name} (yours)")
    return model


def _of_file(found: Any, path: Path, name: str, job: Job) -> Model:
    model = replace(resolve_model(found, job), name=name)
    return replace(model, code=f"{checksum(path)}:{name}") if isinstance(model, Method) else model


def _of_object(model: Any, job: Job) -> Model:
    name = getattr(model, "__name__", type(model).__name__).strip("<>")
    if isinstance(model, type) and issubclass(model, Encoder):
        return OnEncoder.of(ToPretrain(name, job.recipe(model)))
    if hasattr(model, "get_params") and hasattr(model, "predict") and not isinstance(model, type):
        name = " + ".join(type(step).__name__ for _, step in getattr(model, "steps", ())) or name
        return Method(name, "method", OwnEstimator(name, model), None, _checkpoints_in(model, job))
    if not callable(model) or isinstance(model, Decoder):
        raise EvenbandError(
            f"A {name} is no model. Give a name, a folder, a scikit-learn classifier, a torch "
            "module or a function."
        )
    if is_builder(model):
        return Method(name, "method", OwnNetwork(name, model, job.config.finetune), None)
    if adapted := braindecode.of_instance(model, job):
        return OnEncoder.of(adapted)
    encoder = model if isinstance(model, Encoder) else Wrapped(model)
    return OnEncoder.of(Instance(encoder.name if isinstance(encoder, Wrapped) else name, encoder))


def _checkpoints_in(estimator: Any, job: Job) -> list[EncoderSource]:
    """What the evenband estimators within it were given, for the check of overlap."""
    sources: list[EncoderSource] = []
    for part in (estimator, *estimator.get_params().values()):
        if type(part).__module__.startswith("evenband.estimators."):
            decoder = find_decoder(part.model)
            given = list(decoder.embedder.encoders) if decoder else [part.model]
            sources += [source for each in given for source in resolve_model(each, job).sources]
    return [source for source in sources if source.trained_on or not source.is_recorded]


def _named(name: str, job: Job) -> Model:
    folder, known = Path(name).expanduser(), name.lower()
    is_checkpoint = (folder / CONFIG).is_file()
    if known in known_names() and (name == known or not is_checkpoint):
        if is_checkpoint:
            say(f"{name} is taken as a name. For the folder of that name, write ./{name}.")
        if known == BASE or (known == AUTO and job.mode == "zero-shot"):
            return OnEncoder.of(Stored.shipped())
        if known == AUTO:
            return resolve_auto(job)
        if known in ARTEFACTS:
            return Artefact(known, "artefact")
        if known in LEARNERS:
            return Method(known, "baseline", LEARNERS[known](), known)
        if known in FEATURE_SETS:
            settings = encoder_table(addressed(job.config.encoder), known)
            return OnEncoder.of(FeatureSet(known, {"kind": known, **settings}))
        return OnEncoder.of(ToPretrain(known, job.recipe(known)))
    scheme, colon, rest = name.partition(":")
    match scheme.lower() + colon:
        case "random:":
            model = resolve_model(rest, job)
            if twin := model if model.role == "twin" else model.twin():
                return replace(twin, name=name)
            raise EvenbandError(
                f"{rest} has no untrained twin. Put a recipe or a checkpoint after `random:`."
            )
        case "braindecode:":
            class_name, has_weights, source = rest.partition(":")
            if adapter := braindecode.CLASSES.get(class_name.lower()):
                return OnEncoder.of(
                    braindecode.named(name, adapter, source if has_weights else None, job)
                )
            classes = [adapter.class_name() for adapter in braindecode.CLASSES.values()]
            raise EvenbandError(
                f"There is no adapter for braindecode's {class_name!r}."
                f"{_suggestion(class_name, classes)} Use one of {', '.join(classes)}; in Python, "
                "evenband.Wrapped takes any other module."
            )
    return OnEncoder.of(_stored(name, _folder(name)))


def _folder(model: str | os.PathLike[str]) -> Path:
    """A checkpoint's or decoder's, which `hf:OWNER/NAME[@REVISION]` finds on the Hub."""
    if not (isinstance(model, str) and model.lower().startswith("hf:")):
        return Path(model).expanduser()
    repository, _, revision = model[3:].partition("@")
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
    names = [*known_names(), *(f"random:{recipe}" for recipe in RECIPES)]
    kinds = {short: adapter.kind for short, adapter in braindecode.CLASSES.items()}
    meant = _suggestion(kinds.get(name.lower(), name), [*names, *kinds.values()])
    raise EvenbandError(
        f"The model {name!r} is not a folder or a known name.{meant} Give a "
        f"checkpoint folder, {BASE}, a recipe ({', '.join(RECIPES)}), "
        f"a baseline ({', '.join([*FEATURE_SETS, *LEARNERS])}), "
        "auto, FILE.py:NAME, random:RECIPE, braindecode:CLASS[:WEIGHTS] or hf:OWNER/NAME."
    )


def _check_encoder_table(models: Sequence[Model], job: Job) -> None:
    """A setting must not miss its model, or reach another, without a word."""
    table, sources = job.config.encoder, [source for model in models for source in model.sources]
    known = {short_name(name) for name in (*ENCODERS, *RECIPES, *(m.name for m in sources))}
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
    for model in sources:
        if isinstance(model, Stored):
            kind = ENCODERS.get(model.checkpoint.config["encoder"]["kind"], Encoder)
            if fixed := encoder_table(addressed(table), model.name).keys() - kind.downstream_keys:
                raise EvenbandError(
                    f"`{min(fixed)}` of {model.name} was fixed by its pretraining. Remove it from "
                    "[encoder]; to read another layer, use `layers` in [select]."
                )
    classes = {m.adapter.class_name() for m in sources if isinstance(m, braindecode.Braindecode)}
    has_recipe = any(isinstance(model, ToPretrain | Untrained) for model in sources)
    if classes and len(classes) + has_recipe > 1 and (plain := encoder_table(table)):
        raise EvenbandError(
            f"`{min(plain)}` in [encoder] would change each of these different models. Put it in "
            f"a table for the one that is meant, such as [encoder.{min(classes)}]."
        )


def _suggestion(name: str, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in known}
    closest = difflib.get_close_matches(name.lower(), spellings, 1, cutoff=0.7)
    return f" Did you mean {spellings[closest[0]]}?" if closest else ""
