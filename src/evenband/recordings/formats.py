"""Which files are recordings, which belong to one, and which reader opens each."""

import errno
import os
import re
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from evenband.errors import EvenbandError
from evenband.recordings import bids, folders, links
from evenband.recordings.events import event_file
from evenband.recordings.options import ReadOptions
from evenband.recordings.readers import brainvision, edf, eeglab
from evenband.recordings.readers.arrays import read_array
from evenband.recordings.readers.egi import read_egi
from evenband.recordings.readers.gdf import read_gdf
from evenband.recordings.readers.matlab import read_matlab
from evenband.recordings.readers.signal_table import is_signal_table, read_signal_table
from evenband.recordings.readers.through_mne import persyst_samples, read_with_mne
from evenband.recordings.readers.xdf import read_xdf
from evenband.recordings.source import RawSignal

_TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_FOLDER_FORMATS = (".mff", ".mefd", ".ds")
_MNE_FORMATS = {
    ".cdt": (".cdt.dpa", ".cdt.dpo", ".cdt.cef", ".cdt.ceo"),
    ".cnt": (".evt",),
    ".con": (),
    ".dat": (".dap", ".rs3", ".cef", ".ceo"),
    ".data": (".head",),
    ".eeg": (".21e", ".pnt", ".log"),
    ".fif": (),
    ".lay": (),
    ".nedf": (),
    ".ns3": (),
    ".nxe": (),
    ".sqd": (),
    **dict.fromkeys(_FOLDER_FORMATS, ()),
}
"""The suffixes that MNE reads EEG from, each with the suffixes of its companions."""

_BRAINVISION = (".vhdr", ".ahdr")
_XDF = (".xdf", ".xdfz")
_KNOWN_BY_SUFFIX = (*_BRAINVISION, *_XDF, ".gdf", ".mat", ".npy", ".set", *_MNE_FORMATS)
_UNREAD = (".e", ".npz", ".nwb", ".trc")
_ARCHIVES = (".7z", ".rar", ".tar", ".tbz2", ".tgz", ".txz", ".zip")
_COMPRESSED = (".bz2", ".gz", ".xz", ".zst")

_OTHER_FIF = re.compile(
    r"[-_](?:eve|annot|ave|cov|fwd|inv|ica|trans|proj|bem|bem-sol|src|head|fiducials|dig|info)\.fif"
)
_BIDS_TABLE = re.compile(
    r"(?:^|_)(?:participants|channels|electrodes|events|scans|sessions|beh|motion|physio|stim)\.tsv$"
)


def is_recording(path: Path) -> bool:
    """Whether `path` is a recording's main file (or folder), by its name and first bytes.

    A damaged recording counts, so that it is reported rather than passed over.
    """
    name, suffix = path.name.lower(), _suffix(path)
    is_folder = os.path.isdir(path)  # noqa: PTH112, as pathlib raises where it may not look
    if name.startswith((".", "~$")) or (suffix in _FOLDER_FORMATS) != is_folder:
        return False
    try:
        if path.is_fifo():
            return False
        if suffix in edf.SUFFIXES:
            return not edf.holds_only_annotations(path)
        if suffix in _TABLES:
            return not _BIDS_TABLE.search(name) and is_signal_table(path)
        if suffix == ".fif":
            return not _OTHER_FIF.search(name) and not _is_later_part(path)
        if suffix in (".eeg", ".dat", ".data", ".raw"):
            return _has_own_header(path, suffix)
    except (OSError, EvenbandError):
        return suffix != ".txt"
    return suffix in _KNOWN_BY_SUFFIX


def why_unread(path: Path) -> str | None:
    """For a file that may well hold EEG but has no reader: the cause, and what to do."""
    suffix = _suffix(path)
    if suffix in _UNREAD:
        step = "If it is a recording, export it as EDF, FIF or .npy."
        return f"evenband does not read {suffix} files. {step}"
    return "it is an archive. If it holds recordings, unpack it." if is_archive(path) else None


def is_archive(path: Path) -> bool:
    if (suffix := _suffix(path)) in _COMPRESSED:
        return path.stem.lower().endswith((".tar", ".csv", *edf.SUFFIXES, *_KNOWN_BY_SUFFIX))
    return suffix in _ARCHIVES


def companions(path: Path, options: ReadOptions | None = None) -> list[Path]:
    """Every other file that affects what is read from `path`."""
    suffix = _suffix(path)
    found = [folders.find(path.parent, path.stem + other) for other in _MNE_FORMATS.get(suffix, ())]
    if suffix in _FOLDER_FORMATS:
        found += [file for file in path.rglob("*") if file.is_file()]
    if suffix == ".fif":
        found += _later_parts(path)
    found += [file for files in bids.sidecars(path).values() for file in files]
    # Whatever is wrong here is reported when the recording is read.
    with suppress(Exception):
        found += _linked_files(path, suffix)
    with suppress(OSError, EvenbandError):
        found.append(event_file(path, options.events if options else None))
    if options and options.montage and Path(options.montage).is_file():
        found.append(Path(options.montage))
    return sorted({file for file in found if file is not None})


def open_file(path: Path, options: ReadOptions, cleanup: ExitStack) -> RawSignal:
    """Open `path` with its format's reader. The source can be read until `cleanup` closes."""
    suffix = _suffix(path)
    _check_readable(path)
    if suffix in edf.SUFFIXES:
        return edf.read_edf(path)
    if suffix == ".raw":
        return read_egi(path)
    if suffix == ".gdf":
        return read_gdf(path)
    if suffix in _BRAINVISION:
        return brainvision.read_brainvision(path, cleanup)
    if suffix == ".set":
        return eeglab.read_eeglab(path, cleanup)
    if suffix == ".mat":
        return read_matlab(path, options, cleanup)
    if suffix in _XDF:
        return read_xdf(path, options)
    if suffix in _TABLES:
        return read_signal_table(path, options, cleanup)
    if suffix == ".npy":
        return read_array(path, options)
    return read_with_mne(path, cleanup)


def _check_readable(path: Path) -> None:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()
    except OSError as error:
        if error.errno == errno.ELOOP:
            cause = "it is a link that leads round in a circle. Mend or remove it."
        elif error.errno != errno.ENOENT:
            cause = f"it cannot be opened ({error.strerror}). Check its permissions and its disk."
        elif path.is_symlink():
            cause = "it links to something that is absent. With DataLad, run `datalad get`."
        else:
            cause = "there is no such file. Check the path."
        raise EvenbandError(cause) from None
    if unread := why_unread(path):
        raise EvenbandError(unread)
    if stat.S_ISREG(status.st_mode) and status.st_size == 0:
        raise EvenbandError("the file is empty. Copy or export it again.")


def _linked_files(path: Path, suffix: str) -> list[Path | None]:
    if suffix in _BRAINVISION:
        return brainvision.linked_files(path)
    if suffix == ".lay":
        return list(links.namesake_and_named(path, persyst_samples(path), ".dat"))
    return eeglab.linked_files(path) if suffix in (".set", ".mat") else []


def _suffix(path: Path) -> str:
    return ".fif" if path.name.lower().endswith(".fif.gz") else path.suffix.lower()


def _has_own_header(path: Path, suffix: str) -> bool:
    """Many programs use these suffixes, mostly for samples that another file describes."""

    def beside(*others: str) -> bool:
        return any(folders.find(path.parent, path.stem + other) for other in others)

    if suffix == ".data":
        return beside(".head")
    with path.open("rb") as file:
        start = file.read(16)
    if suffix == ".raw":  # EGI's version number
        return start[:3] == b"\0\0\0" and b"\2" <= start[3:4] <= b"\7"
    if suffix == ".dat":  # Curry or BCI2000
        return beside(".dap") or start.startswith((b"BCI2000V", b"HeaderLen"))
    return start.startswith((b"EEG-", b"QI-", b"DAE-"))  # Nihon Kohden


def _is_later_part(path: Path) -> bool:
    """MNE continues `a_raw.fif` in `a_raw-1.fif`, and BIDS `split-01` in `split-02`."""
    if split := re.search(r"_split-(\d+)_", path.name):
        return int(split[1]) > 1
    numbered = re.fullmatch(r"(.+)-\d+(\.fif(?:\.gz)?)", path.name, re.I)
    first = folders.find(path.parent, numbered[1] + numbered[2]) if numbered else None
    return first is not None and path.name in (part.name for part in _later_parts(first))


def _later_parts(path: Path) -> list[Path]:
    if split := re.fullmatch(r"(.*_split-)\d+(_.*)", path.name):
        return [
            p for p in folders.starting_with(path.parent, split[1], f"*{split[2]}") if p != path
        ]
    stem, dot, ending = re.split(r"(\.)(?=fif(?:\.gz)?$)", path.name, flags=re.I)
    parts = [path]
    while part := folders.find(path.parent, f"{stem}-{len(parts)}{dot}{ending}"):
        if not _names_next_part(parts[-1], part):
            break
        parts.append(part)
    return parts[1:]


def _names_next_part(path: Path, part: Path) -> bool:
    """A split file ends by naming the next; `run-1.fif` beside `run.fif` may be its own."""
    if path.suffix.lower() == ".gz":
        return True
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        return part.name.encode("latin-1", "replace") in file.read()
    return False
