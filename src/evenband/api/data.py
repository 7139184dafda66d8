"""`inspect`, `prepare`, `load_windows` and `simulate`. None of them imports torch at once."""

import os
from pathlib import Path
from typing import Any

from evenband.data.arrays import WindowArrays, window_arrays
from evenband.data.cutting import all_windows, labelled_windows
from evenband.data.index import INDEX_FILES, MANIFEST, write_corpus
from evenband.data.inspection import estimate, inspection
from evenband.data.listing import Listing
from evenband.data.opening import DataLike, announce, as_corpora, listed_data, open_corpus, resolve
from evenband.data.preparation import prepare_listing
from evenband.data.store import SIGNAL_FILES, Store, is_store
from evenband.data.summary import combined
from evenband.data.task import Task, anchored
from evenband.errors import EvenbandError, validated
from evenband.recordings.simulate import Cohort, write_cohort
from evenband.storage import digest
from evenband.storage.folder import OutputFolder


def inspect(data: DataLike, /, *, jobs: int | None = None, **task_keys: object) -> dict[str, Any]:
    """Show what would be read, dropped and skipped, and why.

    Every file is read, since only its samples show a wrong unit, a flat channel or a copy. No
    signal is kept.

    Parameters
    ----------
    data, **task_keys
        As for `evaluate`.
    jobs : int, optional
        How many recordings to read at once. Default: as many as size, cores and memory warrant.

    Returns
    -------
    dict
        "recordings" has a verdict on each file, "summary" the totals, and "remarks" the warnings.
        "estimate" has the hours of signal and the disk space that `prepare` needs.

    Examples
    --------
    >>> for file in evenband.inspect("recordings")["recordings"]:
    ...     print(file["path"], file["status"], file["reason"])
    """
    _check_jobs(jobs)
    found = resolve(listed_data(data), task_keys)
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
    *data: DataLike,
    out: str | os.PathLike[str],
    jobs: int | None = None,
    overwrite: bool = False,
    **task_keys: object,
) -> dict[str, Any]:
    """Preprocess recordings once, into a corpus that the other functions can take as `data`.

    This step is optional, since they otherwise prepare the recordings in a cache. The same call
    again resumes, and redoes only the files that have changed.

    Parameters
    ----------
    *data : str or Path
        Recordings, folders or task files.
    out : str or Path
        The folder for the corpus.
    jobs : int, optional
        How many recordings to read at once. Default: as many as size, cores and memory warrant.
    overwrite, **task_keys
        As for `evaluate`.

    Returns
    -------
    dict
        A summary, with "n_recordings", "n_subjects", "hours", "channels" and "skipped".

    Examples
    --------
    >>> evenband.prepare("recordings", out="corpus", band=(0.5, 45))["hours"]
    """
    _check_jobs(jobs)
    found = resolve(listed_data(data[0]) if len(data) == 1 else data, task_keys)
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


def load_windows(data: DataLike, /, **task_keys: object) -> WindowArrays:
    """Load the preprocessed windows as one array, for use with other libraries.

    Rejected windows and copies are left out. `ocular` cleaning is fitted on all the windows.

    Parameters
    ----------
    data, **task_keys
        As for `evaluate`.

    Returns
    -------
    WindowArrays
        `X` is `(n_windows, n_channels, n_times)` microvolts at 200 Hz, with NaN for a channel
        that a recording lacks. `y` has the labels, or is None. `subjects`, `ch_names` and `sfreq`
        describe them, and `table` gives each window's recording and onset.

    Examples
    --------
    >>> windows = evenband.load_windows("task.toml", window=2)
    >>> windows.X.shape, windows.y[:3]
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
    """Write a simulated cohort as EDF files, to try evenband without data.

    Parameters
    ----------
    out : str or Path
        The folder for the files.
    subjects : int
        The number of simulated people.
    minutes : float
        The length of signal for each of them.
    channels : int
        The size of the cap. Every third subject wears a smaller one.
    sfreq : float
        The sampling rate, in Hz.
    seed, overwrite
        As for `evaluate`.

    Returns
    -------
    Path
        The cohort's task file.

    Examples
    --------
    >>> task = evenband.simulate("cohort", subjects=6)
    >>> evenband.evaluate(task, "spectrum")
    """
    values = {"subjects": subjects, "minutes": minutes, "channels": channels, "sfreq": sfreq}
    cohort = validated(Cohort, values | {"seed": seed}, "simulate")
    return write_cohort(cohort, Path(out).expanduser(), overwrite)


def _check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise EvenbandError(f"--jobs is {jobs}. Give 1 or more, or leave it out.")
