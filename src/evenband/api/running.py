"""`run` and `demo`: the whole way from recordings to a report."""

from pathlib import Path
from typing import Any

from evenband.api.data import simulate
from evenband.api.evaluation import EVALUATE_FILES, Evaluation
from evenband.api.job import ConfigLike, Job, PathLike, training_flags
from evenband.api.models import Model, Stored, ToPretrain, resolve_models
from evenband.api.overview import write_overview
from evenband.api.pretraining import PRETRAIN_FILES, plan_pretraining
from evenband.data.opening import open_corpus
from evenband.progress import say
from evenband.report import REPORT, write_report
from evenband.storage import claim_folder

RUN_FILES = tuple(dict.fromkeys((*PRETRAIN_FILES, *EVALUATE_FILES)))
_DEMO_STEPS = 250
_DEMO_FOLDS = 3


def run(
    data: Any,
    /,
    *,
    out: PathLike,
    model: str = "fame-tiny",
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
    each fold, for a score that its test subjects had no part in.
    """
    training = training_flags(steps, epochs, batch_size)
    job = Job.make(
        seed, device, precision, config, training=training, window=task_keys.get("window")
    )
    recipe = job.recipe(model)
    corpus = open_corpus(data, **task_keys)
    # Both are planned before any training, so that a mistake shows at once.
    evaluation = Evaluation(corpus, job) if corpus.is_labelled else None
    pretraining = plan_pretraining(recipe, [corpus], job)
    folder = Path(out).expanduser()
    claim_folder(folder, job.request("run", corpus) | {"model": model}, RUN_FILES, overwrite)
    write_overview(folder, [corpus], evaluation.windows if evaluation else None)

    stored = Stored(model, pretraining.run(folder, f"Pretraining {model}"))
    outcome: dict[str, Any] = {"checkpoint": str(folder)}
    if evaluation is None:
        say("The data has no labels, so nothing is scored. A task file or --label gives them.")
    else:
        scored: Model = ToPretrain(model, recipe) if evaluation.overlap(stored) else stored
        models = evaluation.with_controls(resolve_models(scored, job))
        outcome |= evaluation.write(models, folder, range(seed, seed + 1))
    write_report(folder, RUN_FILES)
    return outcome | {"report": str(folder / REPORT)}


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
        seed=seed,
        device=device,
        precision=precision,
        overwrite=overwrite,
    )
