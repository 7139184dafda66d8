"""`inspect`, `prepare`, `load_windows` and `simulate`. None of them imports torch at once."""

import os
from pathlib import Path
from typing import Any

from evenband.data.arrays import WindowArrays, window_arrays
from evenband.data.cutting import all_windows, labelled_windows
from evenband.data.index import INDEX_FILES, MANIFEST, write_corpus
from evenband.data.inspection import estimate, inspection
from evenband.data.listing import Listing
from evenband.data.opening import announce, as_corpora, open_corpus, resolve
from evenband.data.preparation import prepare_listing
from evenband.data.store import SIGNAL_FILES, Store, is_store
from evenband.data.summary import combined
from evenband.data.task import Task, anchored
from evenband.errors import EvenbandError, validated
from evenband.recordings.simulate import Cohort, write_cohort
from evenband.storage import digest
from evenband.storage.folder import OutputFolder

__all__ = ["inspect", "load_windows", "prepare", "simulate"]


def inspect(data: Any, /, *, jobs: int | None = None, **task_keys: Any) -> dict[str, Any]:
    """What `prepare` would read, drop and skip, and why.

    Hours and disk are estimated from headers and said first. Then every file is read, since only
    its samples show a wrong unit, a flat channel or a copy, but no signal is kept.
    """
    _check_jobs(jobs)
    found = resolve(data if isinstance(data, list | tuple) else [data], task_keys)
    size = estimate(found)
    store = Store.temporary()
    with store.writing("set TMPDIR to another folder"):
        datasets = [
            prepare_listing(item, store, jobs, keep_signals=False)
            if isinstance(item, Listing)
            else item
            for item in found
        ]
    return inspection(as_corpora(datasets)) | {"estimate": size}


def prepare(
    *data: Any,
    out: str | os.PathLike[str],
    jobs: int | None = None,
    overwrite: bool = False,
    **task_keys: Any,
) -> dict[str, Any]:
    """Preprocess recordings, folders or task files into a corpus at `out`; return its summary.

    The same call again resumes, and redoes only the files that have changed.
    """
    _check_jobs(jobs)
    datas = data[0] if len(data) == 1 and isinstance(data[0], list | tuple) else data
    found = resolve(datas, task_keys)
    listings = [item for item in found if isinstance(item, Listing)]
    if len(listings) < len(found):
        raise EvenbandError(
            "`prepare` reads recordings, folders and task files. A corpus, or data in memory, "
            "needs no preparing: give it to the next command as it is."
        )
    request = {
        "data": [digest([listing.name, listing.origin]) for listing in listings],
        **validated(Task, anchored(task_keys, Path.cwd()), "The task").given(),
    }
    store = Store(Path(out).expanduser().resolve())
    if any(
        listing.task.data and listing.task.data.resolve() == store.folder for listing in listings
    ):
        raise EvenbandError(f"{out} holds the recordings. Give the corpus another --out.")
    hashed = [INDEX_FILES, SIGNAL_FILES, *[MANIFEST] * is_store(store.folder)]
    with (
        store.writing("choose another --out"),
        OutputFolder.open(store.folder, request, [MANIFEST], overwrite, hashed=hashed) as output,
    ):
        datasets = [prepare_listing(listing, store, jobs) for listing in listings]
        corpora = as_corpora(datasets)
        for corpus in corpora:
            announce(corpus)
        with output.writing(MANIFEST) as folder:
            write_corpus(folder, datasets)
        # Only now, so that an update that fails leaves the earlier corpus whole.
        keys = [key for dataset in datasets for key in dataset.keys]
        store.remove_stale(keys, keep_other_slots=False)
    return combined([corpus.summary() for corpus in corpora]) | {"out": str(store.folder)}


def load_windows(data: Any, /, **task_keys: Any) -> WindowArrays:
    """The task's windows as one array: `X` in microvolts, with `y`, `subjects` and `table`.

    Rejected windows and copies are left out. Without labels, `y` is None. `ocular` cleaning is
    fitted on all the windows.
    """
    corpus = open_corpus(data, **task_keys)
    windows = labelled_windows(corpus) if corpus.is_labelled else all_windows(corpus)
    if corpus.task.baseline or corpus.task.ocular:
        from evenband.decoding.input_spec import InputSpec

        windows = InputSpec.of(windows, corpus.task.of_windows).taken(windows)
    return window_arrays(windows)


def simulate(
    out: str | os.PathLike[str],
    subjects: int = 12,
    minutes: float = 2.0,
    channels: int = 12,
    sfreq: float = 250.0,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write a simulated cohort as EDF files, and return the path of its task file.

    `minutes` is per subject. Every third subject wears a smaller cap than `channels`.
    """
    values = {"subjects": subjects, "minutes": minutes, "channels": channels, "sfreq": sfreq}
    cohort = validated(Cohort, values | {"seed": seed}, "simulate")
    return write_cohort(cohort, Path(out).expanduser(), overwrite)


def _check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise EvenbandError(f"--jobs is {jobs}. Give 1 or more, or leave it out to use every core.")
