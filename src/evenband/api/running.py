"""`run` and `demo`: the whole way from recordings to a report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from evenband.api.auditing import AUDIT_FILES, Auditing
from evenband.api.auto import AUTO
from evenband.api.data import simulate
from evenband.api.encoder_table import addressed
from evenband.api.evaluation import EVALUATE_FILES, Evaluation
from evenband.api.job import Config, ConfigLike, Job, PathLike, training_flags
from evenband.api.model_kinds import Calibrated, identities, inputs
from evenband.api.models import Model, Stored, ToPretrain, resolve_model, resolve_models
from evenband.api.overview import write_overview
from evenband.api.pretraining import PRETRAIN_FILES, plan_pretraining, write_findings
from evenband.data.corpus import Corpus
from evenband.data.opening import open_corpus
from evenband.errors import EvenbandError
from evenband.progress import say
from evenband.report import REPORT, write_report
from evenband.storage import claim_folder
from evenband.training.recipes import OWN_RECIPE, RECIPES, Recipe

RUN_FILES = tuple(dict.fromkeys((*PRETRAIN_FILES, *EVALUATE_FILES, *AUDIT_FILES)))
_DEMO_STEPS = 150
_DEMO_FOLDS = 3
_DEMO_AUDIT = {"windows": 400, "tokens": 12_000, "steps": 100, "similarity_windows": 64}


def run(
    data: Any,
    /,
    *,
    out: PathLike,
    model: str = "fame-tiny",
    calibrate: bool = False,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
    **task_keys: Any,
) -> dict[str, Any]:
    """Prepare, pretrain, evaluate (if there are labels), audit and report, all into `out`.

    The recipe `model` is pretrained once on everything, for the checkpoint, and once more inside
    each fold, for a score that its test subjects had no part in. `auto` is scored beside it.
    """
    training = training_flags(steps, epochs, batch_size)
    job = Job.make(
        seed, device, precision, config, training=training, window=task_keys.get("window")
    )
    if model not in RECIPES:
        raise EvenbandError(
            f"`run` pretrains a recipe, and {model!r} is none. Use one of {', '.join(RECIPES)}. "
            "It scores `auto` and the baselines anyway, and `evaluate` scores any other model."
        )
    recipe = job.recipe(model)
    corpus = open_corpus(data, **task_keys)
    # All is planned before any training, so that a mistake shows at once.
    evaluation = Evaluation(corpus, job) if corpus.is_labelled else None
    others = evaluation.with_controls([_auto(job, recipe)], calibrate) if evaluation else []
    pretraining, auditing = plan_pretraining(recipe, [corpus], job), _auditing(corpus, job)
    folder = Path(out).expanduser()
    request = job.request("run", corpus) | {"model": model, "beside": identities(others)}
    claim_folder(folder, request, RUN_FILES, overwrite, inputs(corpus, others))
    write_overview(folder, [corpus], evaluation.windows if evaluation else None)

    checkpoint = pretraining.run(folder, f"Pretraining {model}")
    write_findings(folder, pretraining)
    outcome: dict[str, Any] = {"checkpoint": str(folder)}
    encoder: Model = Stored(model, checkpoint)
    if evaluation is None:
        say("The data has no labels, so nothing is scored. A task file or --label gives them.")
    else:
        encoder = ToPretrain(model, recipe) if evaluation.overlap(encoder) else encoder
        models = [*resolve_models(encoder, job), *others, *[Calibrated.of(encoder)] * calibrate]
        outcome |= evaluation.write(models, folder, range(seed, seed + 1))
    if auditing:
        outcome["audit"] = auditing.write(resolve_models(encoder, job), folder)
    write_report(folder, RUN_FILES)
    return outcome | {"report": str(folder / REPORT)}


def _auditing(corpus: Corpus, job: Job) -> Auditing | None:
    try:
        return Auditing(corpus, job)
    except EvenbandError as error:
        say(f"The audit is left out. {error}")
        return None


def _auto(job: Job, recipe: Recipe) -> Model:
    """As `fit` has it, since the settings are for the run's recipe. Only fewer steps carry over."""
    steps, settings = recipe.training.steps, job.config
    is_short = steps is not None and steps < RECIPES[OWN_RECIPE]["training"]["steps"]
    config = Config(
        window=settings.window,
        encoder=addressed(settings.encoder),
        training={"steps": steps} if is_short else {},
        auto=settings.auto,
    )
    return resolve_model(AUTO, replace(job, config=config))


def demo(
    out: PathLike = "evenband-demo",
    *,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Simulate a small cohort as EDF files under `out`, then `run` on it, briefly."""
    say("Simulating a cohort. These are not recordings of real people.")
    task = simulate(Path(out) / "simulated", seed=seed, overwrite=overwrite)
    return run(
        task,
        out=out,
        steps=_DEMO_STEPS,
        folds=_DEMO_FOLDS,
        config={"audit": _DEMO_AUDIT},
        seed=seed,
        device=device,
        precision=precision,
        overwrite=overwrite,
    )
