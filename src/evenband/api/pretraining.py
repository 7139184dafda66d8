"""`pretrain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evenband.api.job import ConfigLike, Job, PathLike, training_flags
from evenband.api.overview import OVERVIEW, write_overview
from evenband.data.corpus import Corpus
from evenband.data.names import counted
from evenband.data.opening import open_corpora
from evenband.data.provenance import outside_fixed_tests
from evenband.errors import EvenbandError
from evenband.progress import say
from evenband.report import REPORT, write_report
from evenband.storage import claim_folder
from evenband.training.pretraining import FILES, SNAPSHOT_FILES, Pretraining, fitted_window
from evenband.training.recipes import Recipe

PRETRAIN_FILES = (*FILES, *SNAPSHOT_FILES, OVERVIEW, REPORT)


def pretrain(
    *data: Any,
    model: str = "fame-tiny",
    out: PathLike,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    save_every: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
    **task_keys: Any,
) -> Path:
    """Pretrain the recipe `model` on one or more datasets, and return the checkpoint's folder.

    The same call again resumes. The test group of a holdout or listed split is left out.
    """
    if save_every is not None and save_every < 1:
        raise EvenbandError(f"--save-every is {save_every}. Give a number of steps, 1 or more.")
    training, window = training_flags(steps, epochs, batch_size), task_keys.pop("window", None)
    job = Job.make(seed, device, precision, config, training=training, window=window)
    recipe = job.recipe(model)
    datas = data[0] if len(data) == 1 and isinstance(data[0], list | tuple) else data
    corpora = open_corpora(datas, **task_keys)
    run = plan_pretraining(recipe, corpora, job)
    folder = Path(out).expanduser()
    claim_folder(
        folder, job.request("pretrain", *corpora) | {"model": model}, PRETRAIN_FILES, overwrite
    )
    write_overview(folder, corpora, named=False)
    run.run(folder, f"Pretraining {model}", save_every)
    write_report(folder, PRETRAIN_FILES)
    return folder


def plan_pretraining(recipe: Recipe, corpora: Sequence[Corpus], job: Job) -> Pretraining:
    allowed = outside_fixed_tests(corpora)
    for corpus, mask in zip(corpora, allowed, strict=True):
        if not mask.all():
            say(f"{corpus.name}: {counted(int((~mask).sum()), 'recording')} kept for testing.")
    return Pretraining(fitted_window(recipe, corpora), corpora, allowed, job.runtime, job.seed)
