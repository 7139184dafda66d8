"""A result that is a single file: the same call may run again, and any other needs `overwrite`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from evenband.errors import EvenbandError
from evenband.storage import cache_folder, digest, file_states, write_text
from evenband.version import __version__


class OutputFile:
    """A CSV has no room to say what made it, so a receipt for each file is kept in the cache."""

    def __init__(
        self, out: str | os.PathLike[str], suffixes: Sequence[str], overwrite: bool
    ) -> None:
        self.path, self.overwrite = Path(out).expanduser(), overwrite
        self.suffix = self.path.suffix.lower()
        if self.suffix not in suffixes:
            raise EvenbandError(
                f"{self.path}: its ending chooses the format. Use {' or '.join(suffixes)}."
            )
        self._receipt = cache_folder() / "receipts" / digest(str(self.path.resolve()))
        self._request: Any = None
        if self.path.is_dir():
            raise EvenbandError(f"{self.path} is a folder, but the result is a file. Change --out.")
        if not (overwrite or self._receipt.is_file()):
            self._refuse_existing()  # before any long work

    def claim(self, request: object, reads: Iterable[Path] = ()) -> bool:
        """Whether the file is yet to be written: false if the same `request` has written it."""
        self._request = [request, __version__]
        if self.path.exists() and any(p.exists() and p.samefile(self.path) for p in reads):
            raise EvenbandError(f"{self.path} is part of the data. Choose another --out.")
        if not self.overwrite and self._receipt.is_file():
            if self._receipt.read_text() == self._state():
                return False
            self._refuse_existing()
        return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise EvenbandError(
                f"Cannot write {self.path}: {error.strerror or error}. Free some space, or "
                "choose another --out."
            ) from None
        with suppress(OSError):  # without a receipt, the same call again needs `overwrite`
            write_text(self._receipt, self._state())

    def _state(self) -> str:
        return digest([self._request, file_states([self.path])])

    def _refuse_existing(self) -> None:
        if self.path.exists():
            raise EvenbandError(
                f"{self.path} exists. Choose another --out, or replace it with --overwrite."
            )
