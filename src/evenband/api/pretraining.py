"""`pretrain`."""

from pathlib import Path

from evenband.data.opening import DataLike, listed_data, open_corpora, open_corpus
from evenband.errors import EvenbandError
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.overview import OVERVIEW, write_overview
from evenband.experiment.pretraining import (
    CHECKPOINT_FILES,
    plan_pretraining,
    pretraining_request,
    write_checkpoint,
)
from evenband.models.encoder import Encoder
from evenband.objectives.objective import Objective
from evenband.report import REPORT, write_report
from evenband.storage.folder import OutputFolder
from evenband.training.failures import explaining_full_disk


def pretrain(
    *data: DataLike,
    model: str | Encoder | type[Encoder] = "fame-tiny",
    objective: str | type[Objective] | None = None,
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
    **task_keys: object,
) -> Path:
    """Pretrain an encoder on one dataset or several.

    The test subjects of a holdout or listed `split` are left out. Under `torchrun`, every process
    makes the same call and they share each batch.

    Parameters
    ----------
    *data
        Each is a dataset, as for `evaluate`.
    model : str, Encoder or a subclass of Encoder
        A recipe, such as "fame-tiny", "fame-50m" or "brainpro", or your own encoder.
    objective : str or a subclass of Objective, optional
        Your own pretraining loss. Default: the recipe's; for your own encoder, FAME's.
    out : str or Path
        The folder for the checkpoint and its report. The same call again resumes there.
    save_every : int, optional
        Also keep the weights of every so many steps.
    steps, epochs, batch_size, seed, device, precision, config, overwrite, **task_keys
        As for `evaluate`.

    Returns
    -------
    Path
        The checkpoint's folder, which the other functions take as `model`.

    Examples
    --------
    >>> checkpoint = evenband.pretrain("archive", model="fame-tiny", out="pretrained")
    >>> evenband.evaluate("task.toml", checkpoint)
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
    datas = listed_data(data[0]) if len(data) == 1 else data
    if recipe.objective_class.uses_labels:  # a recording may serve several tasks
        corpora = [open_corpus(each, **task_keys) for each in datas]
    else:
        corpora = open_corpora(datas, **task_keys)
    run, request = plan_pretraining(recipe, corpora, job), pretraining_request(recipe, corpora, job)
    files = (*CHECKPOINT_FILES, OVERVIEW, REPORT)
    reads = [path for corpus in corpora for path in corpus.paths]
    lead = job.runtime.processes.lead
    with (
        explaining_full_disk(Path(out)),
        OutputFolder.open(out, request, files, overwrite, reads, lead=lead) as output,
    ):
        write_overview(output, corpora, named=False)
        write_checkpoint(run, output, save_every)
        write_report(output)
    return output.path
