"""A result that is a single file: the same call may run again, and any other needs `overwrite`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from evenband.api.job import PathLike
from evenband.data.corpus import Corpus
from evenband.errors import EvenbandError
from evenband.models.outside.weights import Weights
from evenband.storage import cache_folder, claim_file, digest, file_states, write_text
from evenband.version import __version__


class ResultFile:
    """A CSV has no room to say what made it, so a receipt for each file is kept in the cache."""

    def __init__(self, out: PathLike, suffixes: Sequence[str], overwrite: bool) -> None:
        self.path, self.overwrite = Path(out).expanduser(), overwrite
        self.suffix = self.path.suffix.lower()
        if self.suffix not in suffixes:
            raise EvenbandError(
                f"{self.path}: its ending chooses the format. Use {' or '.join(suffixes)}."
            )
        self._receipt = cache_folder() / "receipts" / digest(str(self.path.resolve()))
        self._request: Any = None
        claim_file(self.path, overwrite or self._receipt.is_file())  # before any long work

    def claim(self, request: Any, corpus: Corpus | None = None) -> bool:
        """Whether the file is yet to be written: false if the same `request` has written it."""
        self._request = [request, __version__]
        if corpus is not None:
            self._refuse_input(corpus)
            task = corpus.task.model_dump(mode="json")
            self._request += [corpus.fingerprint, corpus.files["recording"].tolist(), task]
        if not self.overwrite and self._receipt.is_file():
            if self._receipt.read_text() == self._state():
                return False
            claim_file(self.path, overwrite=False)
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

    def _refuse_input(self, corpus: Corpus) -> None:
        if not self.path.exists():
            return
        for shard in corpus.shards:
            data, table = shard.task.data, shard.task.table
            usable = shard.index["recording"][shard.index["reason"].isna()]
            inputs = [data, table, *(data / name for name in usable if data)]
            if any(path and path.exists() and path.samefile(self.path) for path in inputs):
                raise EvenbandError(f"{self.path} is part of the data. Choose another --out.")


def weights_digest(module: torch.nn.Module) -> str:
    return Weights(type(module).__name__, module.state_dict(), {}).digest()
