"""`pretrain`."""

from pathlib import Path
from typing import Any

from evenband.data.opening import open_corpora, open_corpus
from evenband.errors import EvenbandError
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.overview import OVERVIEW, write_overview
from evenband.experiment.pretraining import (
    CHECKPOINT_FILES,
    plan_pretraining,
    pretraining_request,
    write_checkpoint,
)
from evenband.report import REPORT, write_report
from evenband.storage.folder import OutputFolder
from evenband.training.failures import explaining_full_disk


def pretrain(
    *data: Any,
    model: Any = "fame-tiny",
    objective: Any = None,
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

    `model` may also be your own subclass of `Encoder`, and `objective` one of `Objective`.
    The same call again resumes. The test group of a holdout or listed split is left out.
    Under `torchrun`, every process makes the same call and they share each batch.
    """
    if save_every is not None and save_every < 1:
        raise EvenbandError(f"--save-every is {save_every}. Give a number of steps, 1 or more.")
    flags = {
        "training": training_flags(steps, epochs, batch_size),
        "objective": {"kind": objective},
    }
    job = Job.make(
        seed, device, precision, config, "probe", window=task_keys.pop("window", None), **flags
    ).shared()
    recipe = job.recipe(model)
    datas = data[0] if len(data) == 1 and isinstance(data[0], list | tuple) else data
    if recipe.objective_class.uses_labels:  # a recording may serve several tasks
        corpora = [open_corpus(each, **task_keys) for each in datas]
    else:
        corpora = open_corpora(datas, **task_keys)
    run, request = plan_pretraining(recipe, corpora, job), pretraining_request(recipe, corpora, job)
    files, reads = (
        (*CHECKPOINT_FILES, OVERVIEW, REPORT),
        [p for each in corpora for p in each.paths],
    )
    lead = job.runtime.processes.lead
    with (
        explaining_full_disk(Path(out)),
        OutputFolder.open(out, request, files, overwrite, reads, lead=lead) as output,
    ):
        write_overview(output, corpora, named=False)
        write_checkpoint(run, output, save_every)
        write_report(output)
    return output.path
