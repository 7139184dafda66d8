"""From whatever is given as DATA to corpora."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from evenband.data.corpus import Corpus, differing_keys, join
from evenband.data.in_memory import prepare_in_memory
from evenband.data.index import MANIFEST, Dataset, is_corpus, read_corpus
from evenband.data.label_table import read_label_table
from evenband.data.listing import Listing, apply_pattern, find_listing
from evenband.data.preparation import prepare_listing
from evenband.data.store import Store, is_store
from evenband.data.summary import remarks, skipped_lines
from evenband.data.task import Task, anchored, read_task_keys
from evenband.errors import EvenbandError, validated
from evenband.progress import say
from evenband.recordings.options import SHAPING_KEYS
from evenband.settings import KeyValues
from evenband.storage import cache_folder, digest
from evenband.text import listed

if TYPE_CHECKING:
    from mne import BaseEpochs
    from mne.io import BaseRaw

type InMemory = BaseRaw | BaseEpochs | np.ndarray
type DataLike = (
    str | os.PathLike[str] | Corpus | InMemory | Mapping[str, InMemory] | Sequence[DataLike]
)
"""A path, a corpus, or signals in memory. A dictionary's keys stand for file names."""


def listed_data(data: DataLike) -> Sequence[DataLike]:
    return data if isinstance(data, list | tuple) else [data]


def open_corpus(data: DataLike, /, **task_keys: object) -> Corpus:
    """One dataset, prepared into the cache if need be.

    `data` is a recording, a folder, a task file, a prepared corpus, a `Corpus`, an MNE object or
    an array. A list of them is the shards of one dataset. `task_keys` override the task file's.
    """
    if isinstance(data, Corpus) and not task_keys:
        return data
    corpus = join(_datasets(listed_data(data), task_keys))
    announce(corpus)
    return corpus


def open_corpora(datas: Sequence[DataLike], /, **task_keys: object) -> list[Corpus]:
    """A corpus for each dataset in `datas`. A recording that is in several counts in one."""
    corpora = as_corpora(_datasets(datas, task_keys))
    for corpus in corpora:
        announce(corpus)
    return [corpus for corpus in corpora if len(corpus.recordings)]


def as_corpora(datasets: Sequence[Dataset]) -> list[Corpus]:
    """Joins the shards that come from one folder and share a task."""
    groups: list[list[Dataset]] = []
    for dataset in datasets:
        for group in groups:
            if group[0].origin == dataset.origin and not differing_keys(
                group[0].task, dataset.task
            ):
                group.append(dataset)
                break
        else:
            groups.append([dataset])
    # A dataset with a fixed test group gets to count its recordings, so that a copy in another
    # dataset cannot bring one of them into pretraining.
    order = sorted(
        range(len(groups)),
        key=lambda n: groups[n][0].task.split in ("subject", "recording", "within"),
    )
    corpora, seen = {}, set[str]()
    for number in order:
        corpora[number] = Corpus(groups[number], counted_elsewhere=seen)
        seen.update(corpora[number].files["fingerprint"].tolist())
    return [corpora[number] for number in range(len(groups))]


def announce(corpus: Corpus) -> None:
    """Say what was skipped, copied or missing, and refuse a corpus without a usable file."""
    if corpus.files.empty:
        lines = [f"{corpus.name}: no recording is usable.", *skipped_lines(corpus.skipped)]
        raise EvenbandError("\n  ".join(lines))
    for line in remarks(corpus):
        say(f"{corpus.name}: {line}")


def resolve(datas: Sequence[DataLike], task_keys: KeyValues) -> list[Listing | Dataset]:
    """A `Listing` for each DATA that is yet to be read from disk, and datasets for the rest."""
    if not len(datas):
        raise EvenbandError("No data was given. Name a recording, a folder or a task file.")
    keys = anchored(task_keys, Path.cwd())
    task = validated(Task, keys, "The task")
    paths = [Path(data).expanduser() for data in datas if isinstance(data, str | os.PathLike)]
    objects = [data for data in datas if not isinstance(data, str | os.PathLike | Corpus)]

    resolved: list[Listing | Dataset] = [prepare_in_memory(objects, task)] if objects else []
    for corpus in (data for data in datas if isinstance(data, Corpus)):
        resolved += [_with_keys(shard, keys) for shard in corpus.shards]
    # Recordings of one folder, as a shell's `*.edf` gives them, are one dataset.
    loose: dict[Path, list[Path]] = {}
    for path in paths:
        if path.suffix.lower() == ".toml":
            resolved += _resolve_path(read_task_keys(path) | keys, path.stem)
        elif path.is_file() and path.name != MANIFEST:
            loose.setdefault(path.parent.resolve(), []).append(path)
        else:
            folder = path.parent if path.name == MANIFEST else path
            resolved += _resolve_path(keys | {"data": folder.absolute()}, None)
    for folder, files in loose.items():
        resolved.append(find_listing(task.updated({"data": folder}), only=files))
    return resolved


def _resolve_path(keys: KeyValues, name: str | None) -> Sequence[Listing | Dataset]:
    path = Path(keys["data"])
    if is_corpus(path):
        datasets = read_corpus(path)
        return [_with_keys(d if "table" in keys else _with_whole_table(d), keys) for d in datasets]
    if is_store(path):
        raise EvenbandError(
            f"{path} is a corpus that was not finished. Run the same `prepare` again to resume it."
        )
    return [find_listing(validated(Task, keys, "The task"), name)]


def _with_whole_table(dataset: Dataset) -> Dataset:
    """The columns that a corpus withholds serve as long as its table is at hand and agrees."""
    stored, path = dataset.table, dataset.task.table
    if not dataset.withheld or stored is None or path is None:
        return dataset
    with suppress(EvenbandError):
        whole = read_label_table(path)
        if whole.filter(list(stored)).to_dict("list") == stored.to_dict("list"):
            return replace(dataset, table=whole)
    say(
        f"{dataset.name}: {path.name} is gone or has changed, and the corpus does not hold its "
        f"columns {listed(dataset.withheld)}. To use them or check them as confounds, give --table."
    )
    return dataset


def _with_keys(dataset: Dataset, keys: KeyValues) -> Dataset:
    """A prepared dataset under other labels, windows or splits."""
    keys = {key: value for key, value in keys.items() if key != "data"}
    task = dataset.task.updated(keys)
    if fixed := [key for key in differing_keys(task, dataset.task) if key in SHAPING_KEYS]:
        was = listed(f"{key} = {getattr(dataset.task, key)!r}" for key in fixed)
        raise EvenbandError(
            f"{dataset.store.folder} was prepared with {was}, which shaped its signals. Leave "
            f"{listed(fixed)} out, or prepare the recordings again with the new value."
        )
    dataset = replace(dataset, task=task)
    if "table" in keys and task.table is not None:
        dataset = replace(dataset, table=read_label_table(task.table))
    if "pattern" in keys:
        paths = dataset.index["recording"]
        matched, left_out = apply_pattern(paths.tolist(), task.pattern, dataset.name)
        index = dataset.index[paths.isin(matched)].reset_index(drop=True)
        dataset = replace(dataset, index=index, left_out=dataset.left_out + left_out)
    return dataset


def _datasets(datas: Sequence[DataLike], task_keys: KeyValues) -> list[Dataset]:
    found = resolve(datas, task_keys)
    return [cached(item) if isinstance(item, Listing) else item for item in found]


def cached(listing: Listing) -> Dataset:
    options = listing.task.read_options.model_dump(mode="json")
    store = Store(cache_folder() / "corpora" / digest([listing.origin, options]))
    with store.writing("set EVENBAND_CACHE to another folder"):
        dataset = prepare_listing(listing, store)
        # Other tasks over the same folder share this store, and may match other files.
        store.remove_stale(dataset.keys, keep_other_slots=True)
    return dataset
