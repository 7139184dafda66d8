"""Pretraining into a folder of results."""

import copy
from collections.abc import Sequence

from evenband.data.corpus import Corpus
from evenband.data.provenance import outside_fixed_tests
from evenband.experiment.branches import BRANCHES_FILE, write_branches
from evenband.experiment.job import Job
from evenband.models.checkpoint import WEIGHTS, Checkpoint, saved_step
from evenband.progress import say
from evenband.settings import KeyValues
from evenband.storage.folder import OutputFolder
from evenband.text import counted
from evenband.training.pretraining import FILES, SNAPSHOT_FILES, Pretraining, fitted_window
from evenband.training.recipes import Recipe

CHECKPOINT_FILES = (*FILES, *SNAPSHOT_FILES, BRANCHES_FILE)
_FINDINGS = {"brainpro": write_branches}  # what a finished model of that kind adds to the report


def plan_pretraining(recipe: Recipe, corpora: Sequence[Corpus], job: Job) -> Pretraining:
    recipe = fitted_window(recipe, corpora)
    allowed = outside_fixed_tests([_within(corpus, recipe.window) for corpus in corpora])
    for corpus, mask in zip(corpora, allowed, strict=True):
        if not mask.all():
            say(f"{corpus.name}: {counted(int((~mask).sum()), 'recording')} kept for testing.")
    return Pretraining(recipe, corpora, allowed, job.runtime, job.seed)


def write_checkpoint(
    run: Pretraining, output: OutputFolder, save_every: int | None = None
) -> Checkpoint:
    lead = run.runtime.processes.lead
    if not (output.has(WEIGHTS) and lead(saved_step, output.path / WEIGHTS) == run.n_steps):
        with output.writing(*CHECKPOINT_FILES) as folder:
            run.run(folder, f"Pretraining {run.recipe.name}", save_every)
    if write := _FINDINGS.get(run.recipe.objective["kind"]):
        with output.writing(BRANCHES_FILE) as folder:
            lead(write, folder, run.corpora, run.allowed, run.runtime.alone())
    return Checkpoint(output.path)


def pretraining_request(recipe: Recipe, corpora: Sequence[Corpus], job: Job) -> KeyValues:
    """What a resumed run must share with the first. It may go on on other hardware."""
    requests = [job.request("pretrain", corpus) for corpus in corpora]
    datasets = {
        f"dataset {number}": {
            "recordings": len(corpus.recordings),
            "content": request["data"],
            **request["task"],
        }
        for number, (corpus, request) in enumerate(zip(corpora, requests, strict=True), 1)
    }
    shared = {key: requests[0][key] for key in ("command", "seed", "version")}
    return shared | {"model": recipe.name, "data": datasets, "config": recipe.identity()}


def _within(corpus: Corpus, window: float) -> Corpus:
    """A task that names no window has its test group drawn from windows that fit its files."""
    if "window" in corpus.task.model_fields_set or window >= corpus.task.window:
        return corpus
    shorter = copy.copy(corpus)
    shorter.task = corpus.task.updated({"window": window})
    return shorter
