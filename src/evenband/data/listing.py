"""Finding the recordings below a folder."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evenband.data.label_table import BIDS_TABLE, read_label_table, session_tables
from evenband.data.names import natural_key, printable
from evenband.data.patterns import path_fields
from evenband.data.store import is_store
from evenband.data.task import Task
from evenband.errors import EvenbandError
from evenband.recordings.formats import is_archive, is_recording, why_unread
from evenband.storage import LEDGER, digest
from evenband.text import counted, listed

# Beside its raw data, a BIDS tree holds processed and unconverted copies of it.
_NOT_RAW_IN_BIDS = {"code", "derivatives", "phenotype", "sourcedata", "stimuli"}
_MARKS_OF_RESULTS = {"report.html", "results.json", "config.json"}


@dataclass(frozen=True)
class Listing:
    """The recordings of one dataset, found but not yet read."""

    name: str
    origin: str
    task: Task
    recordings: dict[str, object]  # path below the data folder -> Path, or an MNE object
    left_out: list[str]  # recordings that the pattern does not match
    table: pd.DataFrame | None


def find_listing(task: Task, name: str | None = None, only: Sequence[Path] = ()) -> Listing:
    """Search `task.data`, or take `only` these files of that folder."""
    assert task.data is not None
    if not task.data.exists():
        raise EvenbandError(f"{task.data} does not exist. Check the path.")
    if not only and (task.data.is_file() or is_recording(task.data)):
        root, only = task.data.parent.resolve(), [task.data]
    else:
        root = task.data.resolve()
    bids_root = _bids_root(root)
    table = task.table or _participants(bids_root, task)

    if only:
        # A shell's `*` also gives companions and tables.
        recordings = [path for path in only if is_recording(path)] or only
        paths = {printable(path.name): root / path.name for path in recordings}
    else:
        tables = {table.resolve()} if table else set()
        found = (path for path in _walk(root, task, frozenset()) if path not in tables)
        paths = {printable(path.relative_to(root).as_posix()): path for path in found}
    if not paths:
        raise EvenbandError(
            f"{root} holds no recording in a format that evenband reads (EDF, BDF, BrainVision, "
            "EEGLAB, FIF, XDF, MATLAB, CSV, NumPy and others). Check the path."
        )
    return select(
        printable(name or (only[0].stem if len(only) == 1 else root.name)),
        digest(str(bids_root or root)),
        task.updated({"table": table}) if table else task,
        {path: paths[path] for path in sorted(paths, key=natural_key)},
    )


def select(name: str, origin: str, task: Task, recordings: dict[str, object]) -> Listing:
    """The listing of those `recordings` that the task's pattern matches."""
    # No pattern can tell what an archive or a closed folder holds, so those stay, to be reported.
    closed = {path for path, source in recordings.items() if _may_hide_recordings(source)}
    known = [path for path in recordings if path not in closed]
    left_out = apply_pattern(known, task.pattern, name)[1] if known else []
    unwanted = set(left_out)
    kept = {path: source for path, source in recordings.items() if path not in unwanted}
    table = read_label_table(task.table) if task.table else None
    return Listing(name, origin, task, kept, left_out, table)


def _may_hide_recordings(source: object) -> bool:
    if not isinstance(source, Path):
        return False
    is_file = os.path.isfile(source)  # noqa: PTH113, as pathlib raises where it may not look
    return is_archive(source) if is_file else not is_recording(source)


def apply_pattern(paths: list[str], pattern: str | None, name: str) -> tuple[list[str], list[str]]:
    """The `paths` that match, and the others."""
    left_out = [path for path in paths if pattern and path_fields(path, pattern) is None]
    if len(left_out) == len(paths):
        raise EvenbandError(
            f'{name}: pattern = "{pattern}" matches none of its {counted(len(paths), "recording")} '
            f"({listed(paths, 3)}). It must spell out the whole path below the data folder: "
            "* stands for part of a name, and **/ for any folders."
        )
    unwanted = set(left_out)
    return [path for path in paths if path not in unwanted], left_out


def _bids_root(folder: Path) -> Path | None:
    """The top of the BIDS tree that `folder` is, or is a subject's part of."""
    if _is_bids_root(folder):
        return folder
    for inner in (folder, *folder.parents[:2]):
        if inner.name.startswith("sub-") and _is_bids_root(inner.parent):
            return inner.parent
    return None


def _is_bids_root(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("dataset_description.json", BIDS_TABLE))


def _participants(bids_root: Path | None, task: Task) -> Path | None:
    table = bids_root / BIDS_TABLE if bids_root else None
    if table is None or not (table.is_file() or session_tables(table.parent)):
        return None
    if task.label is None or task.uses_events:
        # The task does not need the table yet, so a faulty one must not block the recordings.
        try:
            read_label_table(table)
        except EvenbandError:
            return None
    return table


def _walk(folder: Path, task: Task, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links, as archives are often put together from them, but not in circles."""
    target = folder.resolve()
    if target in above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = {entry.name: _is_folder(entry) for entry in listing}
    except OSError:
        yield folder  # so that it is listed as skipped, with the reason
        return
    # The arrays and tables that evenband wrote are no recordings.
    is_results = LEDGER in entries and not _MARKS_OF_RESULTS.isdisjoint(entries)
    if above and (is_results or ("signals" in entries and is_store(folder))):
        return
    is_bids = "dataset_description.json" in entries and any(n.startswith("sub-") for n in entries)
    named_folders = re.split(r"[/*]", (task.pattern or "").rpartition("/")[0])
    for name, is_folder in entries.items():
        path = folder / name
        if name.startswith((".", "~$")) or name == "__MACOSX":
            continue
        if is_bids and name in _NOT_RAW_IN_BIDS and name not in named_folders:
            continue
        if is_recording(path) or (why_unread(path) and not is_folder):
            yield path
        elif is_folder:
            yield from _walk(path, task, above | {target})
        elif is_folder is None and not path.suffix:
            yield path  # it may have led to a folder


def _is_folder(entry: os.DirEntry[str]) -> bool | None:
    """None for a link that leads nowhere."""
    try:
        return stat.S_ISDIR(entry.stat().st_mode) if entry.is_symlink() else entry.is_dir()
    except OSError:
        return None
