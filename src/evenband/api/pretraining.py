"""`pretrain`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from evenband.api.branches import BRANCHES_FILE, write_branches
from evenband.api.job import ConfigLike, Job, PathLike, training_flags
from evenband.api.overview import OVERVIEW, write_overview
from evenband.data.corpus import Corpus
from evenband.data.opening import open_corpora
from evenband.data.provenance import outside_fixed_tests
from evenband.data.store import LOCK
from evenband.errors import EvenbandError
from evenband.progress import say
from evenband.report import REPORT, write_report
from evenband.storage import claim_folder
from evenband.text import counted
from evenband.training.failures import explaining_full_disk
from evenband.training.pretraining import FILES, SNAPSHOT_FILES, Pretraining, fitted_window
from evenband.training.recipes import Recipe

PRETRAIN_FILES = (*FILES, *SNAPSHOT_FILES, BRANCHES_FILE, OVERVIEW, REPORT)
_FINDINGS = {"brainpro": write_branches}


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
    Under `torchrun`, every process makes the same call and they share each batch.
    """
    if save_every is not None and save_every < 1:
        raise EvenbandError(f"--save-every is {save_every}. Give a number of steps, 1 or more.")
    training, window = training_flags(steps, epochs, batch_size), task_keys.pop("window", None)
    job = Job.make(seed, device, precision, config, training=training, window=window)
    job = replace(job, runtime=job.runtime.joined())
    recipe, processes = job.recipe(model), job.runtime.processes
    datas = data[0] if len(data) == 1 and isinstance(data[0], list | tuple) else data
    corpora = open_corpora(datas, **task_keys)
    run = plan_pretraining(recipe, corpora, job)
    folder = Path(out).expanduser()
    with ExitStack() as stack:

        def claim() -> None:
            if not folder.is_file():
                stack.enter_context(_only_run_in(folder))
            reads = [path for corpus in corpora for path in corpus.paths]
            claim_folder(folder, _request(model, corpora, job), PRETRAIN_FILES, overwrite, reads)
            write_overview(folder, corpora, named=False)

        stack.enter_context(explaining_full_disk(folder))
        processes.lead(claim)
        run.run(folder, f"Pretraining {model}", save_every)
        processes.lead(write_findings, folder, run)
        processes.lead(write_report, folder, PRETRAIN_FILES)
    return folder


def write_findings(folder: Path, run: Pretraining) -> None:
    """What a finished model of this kind adds to the report."""
    if write := _FINDINGS.get(run.recipe.objective["kind"]):
        write(folder, run.corpora, run.allowed, run.runtime.alone())


def plan_pretraining(recipe: Recipe, corpora: Sequence[Corpus], job: Job) -> Pretraining:
    allowed = outside_fixed_tests(corpora)
    for corpus, mask in zip(corpora, allowed, strict=True):
        if not mask.all():
            say(f"{corpus.name}: {counted(int((~mask).sum()), 'recording')} kept for testing.")
    return Pretraining(fitted_window(recipe, corpora), corpora, allowed, job.runtime, job.seed)


def _request(model: str, corpora: Sequence[Corpus], job: Job) -> dict[str, Any]:
    """What a resumed run must share with the first, laid out so that a difference has a name."""
    requests = [job.request("pretrain", corpus) for corpus in corpora]
    config = requests[0]["config"]
    datasets = {
        f"dataset {number}": {
            "recordings": len(corpus.recordings),
            "content": corpus.fingerprint,
            **request["task"],
        }
        for number, (corpus, request) in enumerate(zip(corpora, requests, strict=True), 1)
    }
    recipe = {key: config[key] for key in ("window", "encoder", "objective", "training")}
    # A long run may go on on other hardware.
    free = {"task": None, "precision": None}
    return requests[0] | {"model": model, "data": datasets, "config": recipe} | free


@contextmanager
def _only_run_in(folder: Path) -> Iterator[None]:
    """A job that is submitted twice would otherwise mix two runs' files."""
    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise EvenbandError(
            f"Another run is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    with held:
        yield
