"""A folder of prepared signals, each committed on its own so that work is never lost."""

import errno
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock, Timeout

from evenband.data.sketch import LANDMARK, sketch_of
from evenband.errors import EvenbandError
from evenband.progress import say
from evenband.recordings.recording import Recording
from evenband.storage import checksum, write_text

SIGNAL_DTYPE = np.dtype("<f4")
SIGNAL_FILES = "signals/[0-9a-f][0-9a-f]/" + "[0-9a-f]" * 24 + "-*"
LOCK = ".evenband.lock"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Store:
    """Holds `signals/ab/KEY.npy`, its `KEY.sketch` and, written last, its description `KEY.json`.

    A key is `SLOT-STAMP`: the slot stands for a file read in one way, the stamp for its state.
    """

    folder: Path

    @classmethod
    def temporary(cls) -> Self:
        """A store that is removed once nothing refers to it."""
        store = cls(Path(tempfile.mkdtemp(prefix="evenband-")))
        weakref.finalize(store, shutil.rmtree, store.folder, ignore_errors=True)
        return store

    def signal_path(self, key: str) -> Path:
        return self.folder.joinpath("signals", key[:2], f"{key}.npy")

    def commit(self, key: str, recording: Recording) -> None:
        write_text(self.signal_path(key).with_suffix(".json"), recording.model_dump_json())

    def describe(self, key: str) -> Recording:
        path = self.signal_path(key).with_suffix(".json")
        try:
            return Recording.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            raise _damaged(path) from None

    def keep_sketch(self, key: str, recording: Recording) -> None:
        path = self.signal_path(key)
        sketch = sketch_of(np.load(path, "r"), recording.ch_names)
        path.with_suffix(".sketch").write_bytes(sketch.tobytes())

    def sketch(self, key: str) -> np.ndarray:
        """Made from the signal where none is kept, as in a corpus of format 1."""
        path = self.signal_path(key)
        with suppress(OSError, ValueError):
            return np.frombuffer(path.with_suffix(".sketch").read_bytes(), LANDMARK)
        try:
            signal = np.load(path, "r")
        except (OSError, ValueError, EOFError):
            raise _damaged(path) from None
        return sketch_of(signal, self.describe(key).ch_names)

    def finished(self, key: str) -> Recording | None:
        """The description, if the signal is all there."""
        with suppress(EvenbandError):
            recording = self.describe(key)
            n_times = max((segment.stop for segment in recording.segments), default=1)
            self.read(key, len(recording.ch_names), n_times - 1, 1)
            return recording
        return None

    def read(self, key: str, n_channels: int, start: int, n_times: int) -> np.ndarray:
        """`(n_channels, n_times)`. Holds no handle or map, so a corpus can be of any size."""
        path = self.signal_path(key)
        rows = np.empty((n_times, n_channels), SIGNAL_DTYPE)
        try:
            with path.open("rb") as file:
                # An .npy file of version 1 gives its header's length in bytes 8 and 9.
                header_bytes = 10 + int.from_bytes(file.read(10)[8:], "little")
                file.seek(header_bytes + start * n_channels * rows.itemsize)
                n_bytes = file.readinto(rows.data)
        except OSError:
            raise _damaged(path) from None
        if n_bytes != rows.nbytes:
            raise _damaged(path)
        return np.ascontiguousarray(rows.T)

    def verify(self, key: str) -> None:
        """Refuse a signal that is not as it was written."""
        path, expected = self.signal_path(key), self.describe(key).checksum
        try:
            is_whole = not expected or checksum(path, np.load(path, "r").offset) == expected
        except (OSError, ValueError, EOFError):
            is_whole = False
        if not is_whole:
            raise EvenbandError(
                f"{path} is damaged. Delete it, and run the command that prepared it again: it "
                "redoes only what is missing."
            )

    def remove_stale(self, keys: Iterable[str], keep_other_slots: bool) -> None:
        """Remove the signals that `keys` replace and, unless kept, those of other files."""
        current = set(keys)
        slots = {key.partition("-")[0] for key in current}
        for path in list(self.folder.glob(SIGNAL_FILES)):
            replaced = path.stem.partition("-")[0] in slots
            if path.stem not in current and (replaced or not keep_other_slots):
                path.unlink(missing_ok=True)

    @contextmanager
    def writing(self, next_step: str) -> Iterator[None]:
        """Be the only process that writes here, and put a failure to write into words."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / LOCK)
            try:
                lock.acquire(timeout=1)
            except Timeout:
                say(f"Waiting for another process that is preparing {self.folder}.")
                lock.acquire()
            try:
                for path in list(self.folder.glob("signals/*/.partial-*")):  # of a killed run
                    path.unlink(missing_ok=True)
                yield
            finally:
                lock.release()
        except OSError as error:
            if error.errno in _DISK_FULL:
                raise EvenbandError(
                    f"The disk that holds {self.folder} is full. What was finished is kept: free "
                    f"some space and run the same command again, or {next_step}."
                ) from None
            raise EvenbandError(
                f"Cannot write to {self.folder}: {error.strerror or error}. "
                f"Check that it is a folder you may write to, or {next_step}."
            ) from None


def is_store(folder: Path) -> bool:
    return any(folder.glob(SIGNAL_FILES))


def _damaged(path: Path) -> EvenbandError:
    return EvenbandError(
        f"{path} is missing or damaged. Run the command that prepared it again: "
        "it redoes only what is missing."
    )
