"""Preprocessing the recordings of a listing into a store, in parallel."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, NamedTuple

from evenband.data.filing import file_recordings
from evenband.data.index import Dataset, index_frame, index_row
from evenband.data.listing import Listing
from evenband.data.names import printable
from evenband.data.people import studies_of
from evenband.data.store import Store
from evenband.errors import EvenbandError
from evenband.progress import progress
from evenband.recordings.formats import companions
from evenband.recordings.options import ReadOptions
from evenband.storage import atomic, digest, file_states
from evenband.version import code_version

# A worker takes about as long to start as this much input takes to prepare.
_BYTES_WORTH_A_WORKER = 150e6
_BYTES_WORTH_A_FILE = 1.5e6  # what each costs besides, however short it is
_MEMORY_PER_WORKER = 1e9


class _Pending(NamedTuple):
    path: str
    source: Any
    key: str
    n_bytes: int


def prepare_listing(
    listing: Listing, store: Store, jobs: int | None = None, keep_signals: bool = True
) -> Dataset:
    """Prepare what `store` lacks. Skipped files are tried anew, as their cause may have passed."""
    file_recordings(list(listing.recordings), listing.task, listing.table)  # fail before the work
    options = listing.task.read_options
    rows, pending = {}, []
    for job in _jobs(listing):
        if recording := store.finished(job.key):
            rows[job.path] = index_row(job.key, recording)
        else:
            pending.append(job)

    title = f"{'Preparing' if keep_signals else 'Reading'} {listing.name}"
    with progress(title, len(listing.recordings), len(rows)) as advance:
        for path, row in _run(pending, options, store, jobs, keep_signals):
            rows[path] = row
            advance()
    index = index_frame({"recording": path} | rows[path] for path in listing.recordings)
    index["study"] = studies_of(listing.recordings, listing.task.data)
    return Dataset(
        listing.name, listing.origin, listing.task, index, listing.left_out, listing.table, store
    )


def _jobs(listing: Listing) -> Iterator[_Pending]:
    options = listing.task.read_options
    how = options.model_dump_json()
    for path, recording in listing.recordings.items():
        file = recording if isinstance(recording, Path) else None
        states = file_states([file, *companions(file, options)]) if file else []
        slot = digest([str(file) if file else path, how])
        n_bytes = sum(state[1] for state in states if state)
        yield _Pending(path, recording, f"{slot}-{digest([states, code_version()])[:12]}", n_bytes)


def _run(
    pending: Sequence[_Pending], options: ReadOptions, store: Store, jobs: int | None, keep: bool
) -> Iterator[tuple[str, dict[str, object]]]:
    n_workers = min(jobs or _worthwhile_workers(pending), len(pending))
    if n_workers <= 1:
        yield from (_prepare_one(job, options, store, keep) for job in pending)
        return
    from joblib import Parallel, delayed, parallel_config

    largest_first = sorted(pending, key=lambda job: -job.n_bytes)  # so that all finish together
    try:
        with parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=10):
            yield from Parallel(n_workers, return_as="generator_unordered")(
                delayed(_prepare_one)(job, options, store, keep) for job in largest_first
            )
    except BrokenExecutor:
        raise EvenbandError(
            "A worker was killed, most likely for lack of memory. What was finished is kept: "
            "run `evenband prepare` with a lower --jobs."
        ) from None


def _worthwhile_workers(pending: Sequence[_Pending]) -> int:
    by_work = int(sum(job.n_bytes + _BYTES_WORTH_A_FILE for job in pending) / _BYTES_WORTH_A_WORKER)
    if by_work <= 1:
        return 1
    from joblib import cpu_count

    by_memory = by_work
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        by_memory = int(memory / _MEMORY_PER_WORKER) - 1
    return min(by_work, by_memory, cpu_count())


def _prepare_one(
    job: _Pending, options: ReadOptions, store: Store, keep_signal: bool
) -> tuple[str, dict[str, object]]:
    from evenband.recordings.preprocess import preprocess

    destination = store.signal_path(job.key)
    try:
        with atomic(destination) as temporary:
            recording = preprocess(job.source, options, temporary)
    except OSError:
        raise  # from writing: a fault in reading arrives as an EvenbandError
    except Exception as error:
        return job.path, {"reason": printable(_reason(error, job))}
    store.keep_sketch(job.key, recording)
    if not keep_signal:
        destination.unlink()
    store.commit(job.key, recording)
    return job.path, index_row(job.key, recording)


def _reason(error: Exception, job: _Pending) -> str:
    """Why a file was skipped, without its name, which stands beside the reason."""
    if not isinstance(error, EvenbandError):
        return f"could not be read ({type(error).__name__}: {error})"
    reason = str(error)
    if isinstance(job.source, Path):
        reason = reason.replace(str(job.source), job.source.name)
        reason = reason.removeprefix(f"{job.source.name}: ")
    return reason
