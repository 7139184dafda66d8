"""`run` and `demo`: the whole way from recordings to a report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenband.api.data import simulate
from evenband.data.corpus import Corpus
from evenband.data.opening import DataLike, open_corpus
from evenband.decoding.stored import DESCRIPTION, WITHIN_A_RUN
from evenband.errors import EvenbandError
from evenband.experiment.auditing import AUDIT, Auditing
from evenband.experiment.encoder_table import addressed
from evenband.experiment.final_decoder import write_decoder
from evenband.experiment.job import Config, ConfigLike, Job, PathLike, training_flags
from evenband.experiment.models import AUTO, Model, OnEncoder, anonymised, identities, inputs
from evenband.experiment.overview import OVERVIEW, write_overview
from evenband.experiment.pretraining import CHECKPOINT_FILES, plan_pretraining, write_checkpoint
from evenband.experiment.resolving import resolve_model, resolve_models
from evenband.experiment.sources import Stored, ToPretrain
from evenband.experiment.study import Study
from evenband.models.checkpoint import WEIGHTS
from evenband.progress import say
from evenband.report import REPORT, write_report
from evenband.storage.folder import OutputFolder
from evenband.training.recipes import OWN_RECIPE, RECIPES, Recipe

_DEMO_PEOPLE, _DEMO_TESTED = 18, 6
# Small enough to learn in seconds. With a fixed test group, each is pretrained only once.
_DEMO = {
    "window": 1,
    "encoder": {
        **{"width": 64, "layers": 2, "layer": 2, "heads": 2, "expansion": 2},
        **{"patch": 0.25, "dropout": 0, "scale": 10},
    },
    "objective": {"mask": 0.25},
    "training": {"steps": 600, "batch_size": 16, "learning_rate": 5e-3},
    "audit": {"windows": 200, "tokens": 12_000, "steps": 100, "similarity_windows": 64},
}


def run(
    data: DataLike,
    /,
    *,
    out: PathLike,
    model: str = "fame-tiny",
    compare: Sequence[str] | str = (),
    calibrate: bool = False,
    controls: Sequence[str] | str | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
    **task_keys: object,
) -> dict[str, Any]:
    """Go from recordings to a report: pretrain, evaluate, fit a decoder and audit.

    The recipe is pretrained on all the data, for the checkpoint. For its score, it is pretrained
    without the test subjects. "auto" is scored beside it, and stored in `out/decoder`. Data
    without labels is only pretrained on and audited.

    Parameters
    ----------
    data
        As for `evaluate`.
    out : str or Path
        The folder for all the results. The same call again resumes there.
    model : str
        The recipe to pretrain, such as "fame-tiny" or "fame-50m".
    compare : str or list of str
        Other encoders to score and audit beside it, such as "mae-tiny".
    calibrate, controls, steps, epochs, batch_size, seed, device, precision, config, overwrite
        As for `evaluate`.
    **task_keys
        As for `evaluate`.

    Returns
    -------
    dict
        The paths "report" and "checkpoint", and under "audit" what `audit` returns. With labels,
        it also has the path "decoder" and all that `evaluate` returns.

    Examples
    --------
    >>> evenband.run("task.toml", out="study")["report"]
    """
    training = training_flags(steps, epochs, batch_size)
    job = Job.make(
        seed,
        device,
        precision,
        config,
        training=training,
        window=task_keys.get("window"),
        controls=controls,
    )
    if model not in RECIPES:
        raise EvenbandError(
            f"`run` pretrains a recipe, and {model!r} is none. Use one of {', '.join(RECIPES)}. "
            "It scores `auto` and the baselines anyway, and `evaluate` scores any other model."
        )
    recipe = job.recipe(model)
    rivals = [
        resolve_model(name, job) for name in ([compare] if isinstance(compare, str) else compare)
    ]
    corpus = open_corpus(data, **task_keys)
    # All is planned before any training, so that a mistake shows at once.
    study = Study(corpus, job) if corpus.is_labelled else None
    others: list[Model] = []
    if study:
        study.check_one_decoder()
        others = study.with_controls([_auto(job, recipe), *rivals], calibrate)
        study.refuse_overlap(others, "`evaluate` with --allow-overlap")
    pretraining, auditing = plan_pretraining(recipe, [corpus], job), _auditing(corpus, job)
    request = job.request("run", corpus) | {
        "model": recipe.identity(),
        "beside": identities(others or rivals),
    }
    files = [*CHECKPOINT_FILES, OVERVIEW, REPORT]
    if study:
        files += [*study.files, *(f"{WITHIN_A_RUN}/{name}" for name in (DESCRIPTION, WEIGHTS))]
    files += [AUDIT] * bool(auditing)
    with OutputFolder.open(out, request, files, overwrite, inputs(corpus, others)) as output:
        write_overview(output, [corpus], study.windows if study else None)
        outcome: dict[str, Any] = {"checkpoint": str(output.path)}
        encoder = OnEncoder.of(Stored(model, write_checkpoint(pretraining, output)))
        if study is None:
            say("The data has no labels, so nothing is scored. A task file or --label gives them.")
        else:
            if study.seen_by(encoder.sources):
                encoder = OnEncoder.of(ToPretrain(model, recipe))
            models = [*resolve_models(encoder, job), *others, *[encoder.centred()] * calibrate]
            results = study.write(models, output, range(seed, seed + 1))
            row = next(row for row in results.results if row.model == AUTO)
            write_decoder(study, anonymised(others[0]), row, output, f"{WITHIN_A_RUN}/")
            outcome |= results.content() | {"decoder": str(output.path / WITHIN_A_RUN)}
        if auditing:
            outcome["audit"] = auditing.write(
                [*resolve_models(encoder, job), *rivals], output
            ).content()
        write_report(output)
    return outcome | {"report": str(output.path / REPORT)}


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
    """Simulate a small cohort, and `run` a small FAME and a masked autoencoder on it.

    Parameters
    ----------
    out : str or Path
        The folder for the simulated EDF files and the results.
    seed, device, precision, overwrite
        As for `evaluate`.

    Returns
    -------
    dict
        As for `run`.

    Examples
    --------
    >>> evenband.demo("demo")["report"]
    """
    say("Simulating a cohort. These are not recordings of real people.")
    task = simulate(
        Path(out) / "simulated", _DEMO_PEOPLE, minutes=1.2, seed=seed, overwrite=overwrite
    )
    return run(
        task,
        out=out,
        compare="mae-tiny",
        split={"test": [f"{n + 1:02}" for n in range(_DEMO_PEOPLE - _DEMO_TESTED, _DEMO_PEOPLE)]},
        config=_DEMO,
        seed=seed,
        device=device,
        precision=precision,
        overwrite=overwrite,
    )
