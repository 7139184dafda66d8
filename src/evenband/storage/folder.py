"""A command's folder of results: one writer at a time, resuming, and no loss of a user's file."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from operator import call
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from evenband.errors import EvenbandError
from evenband.settings import KeyValues
from evenband.storage import LEDGER, checksum, digest, read_json, write_json
from evenband.version import code_version

HASH = "[0-9a-f]" * 24
_LOCK = ".evenband.running"
_LONGEST_VALUES_SHOWN = 40  # two hashes are longer, and would tell nobody anything


class Codec[Value](NamedTuple):
    """How a kept value is stored. `write` is atomic, and `read` fails on a damaged file."""

    suffix: str
    read: Callable[[Path], Value]
    write: Callable[[Path, Value], None]


class OutputFolder:
    """A ledger there holds the request that it serves, and each written file's checksum.

    The same request resumes. Another needs `overwrite`, which removes what the ledger lists and
    the files that are named by a hash. Nothing that a user has made or edited is ever replaced.
    """

    def __init__(self, path: Path, memos: str, lead: Callable[..., Any]) -> None:
        self.path, self._memos, self.lead = path, memos, lead
        self._request: KeyValues = {}
        self._files: dict[str, str] = {}
        self._pending: Sequence[str] = ()
        self._by_hash: set[str] = set()

    @classmethod
    @contextmanager
    def open(
        cls,
        out: Any,
        request: KeyValues,
        writes: Sequence[str],
        overwrite: bool,
        reads: Iterable[Path] = (),
        *,
        memos: str = ".finished",
        hashed: Sequence[str] = (),
        lead: Callable[..., Any] = call,
    ) -> Iterator["OutputFolder"]:
        """`out`, or a temporary folder if that is None, for the files that match `writes`.

        `reads` are the command's inputs. `hashed` matches files that only evenband would name so.
        Where several processes share the work, `lead` has one of them call a function for all.
        """
        with ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
            folder = cls(path.expanduser(), memos, lead)

            def claim() -> None:
                stack.enter_context(folder._locked())
                folder._claim(request, writes, [*hashed, f"{memos}/{HASH}.*"], overwrite, reads)

            lead(claim)
            try:
                yield folder
            except KeyboardInterrupt as stop:
                if out is not None:  # `overwrite` would discard what is finished
                    stop.add_note(f"The same command{' without --overwrite' * overwrite} resumes.")
                raise

    @property
    def files(self) -> list[str]:
        """What has been written, as paths below the folder."""
        return list(self._files)

    def has(self, *names: str) -> bool:
        """Whether all of these are as they were written."""
        return self.lead(lambda: all(map(self._is_intact, names)))

    @contextmanager
    def writing(self, *patterns: str) -> Iterator[Path]:
        """Record the files that match `patterns` once the block has ended, however it ends."""

        def begin() -> None:
            self._refuse_changed(self._matching(patterns))
            self._pending = patterns
            self._save()

        self.lead(begin)
        try:
            yield self.path
        finally:
            if self._pending:  # on the process that leads
                with suppress(OSError):  # they stay pending, and the next run records them
                    self._record_pending()

    def write[Value](self, name: str, write: Callable[[Path, Value], None], value: Value) -> None:
        with self.writing(name):
            self.lead(write, self.path / name, value)

    def memo_name[Value](self, key: object, codec: Codec[Value]) -> str:
        return f"{self._memos}/{digest([key, code_version()])}{codec.suffix}"

    def recall[Value](self, key: object, codec: Codec[Value]) -> Value | None:
        def read() -> Value | None:
            with suppress(OSError, ValueError):
                return codec.read(self.path / self.memo_name(key, codec))
            return None

        return self.lead(read)

    def memo[Value](self, key: object, compute: Callable[[], Value], codec: Codec[Value]) -> Value:
        """`compute()`, unless it is kept here. With the request, `key` has all that shapes it."""
        if (kept := self.recall(key, codec)) is not None:
            return kept
        path = self.path / self.memo_name(key, codec)
        self.lead(codec.write, path, compute())
        return self.lead(codec.read, path)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if self.path.exists() and not self.path.is_dir():
            raise EvenbandError(
                f"{self.path} is a file, but the results need a folder. Change --out."
            )
        try:
            held = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise EvenbandError(
                f"Another run is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        with held:
            yield

    def _claim(
        self,
        request: KeyValues,
        writes: Sequence[str],
        hashed: Sequence[str],
        overwrite: bool,
        reads: Iterable[Path],
    ) -> None:
        ledger = read_json(self.path / LEDGER) if (self.path / LEDGER).exists() else {}
        self._request, self._pending = ledger.get("request", {}), ledger.get("pending", ())
        self._files = {n: c for n, c in ledger.get("files", {}).items() if (self.path / n).exists()}
        if self._pending:  # of a run that was killed
            self._record_pending()
        self._by_hash = by_hash = self._matching(hashed)
        ours = [self.path / name for name in by_hash | self._files.keys()]
        if ours and (needed := set(map(Path.resolve, ours)).intersection(map(Path.resolve, reads))):
            raise EvenbandError(f"{min(needed)} is an input of this command. Choose another --out.")
        wanted, request = self._matching(writes), json.loads(json.dumps(request))
        self._refuse_changed(wanted if overwrite else wanted - self._files.keys())
        if overwrite:
            for name in by_hash | set(filter(self._is_intact, self._files)):
                (self.path / name).unlink()
            self._files = {}
        elif ours and self._request != request:
            changed = ", ".join(_differences(self._request, request)[:5])
            raise EvenbandError(
                f"{self.path} holds other results (they differ in {changed}). "
                "Choose another --out, or replace them with --overwrite."
            )
        self._request = request
        self._save()

    def _refuse_changed(self, names: set[str]) -> None:
        for name in sorted(names - self._by_hash):
            if not self._is_intact(name):
                how = "has changed since evenband wrote it," if name in self._files else ""
                raise EvenbandError(
                    f"{self.path / name} {how or 'was not written by evenband'} and would be "
                    "replaced. Move or delete it, or choose another --out."
                )

    def _is_intact(self, name: str) -> bool:
        path = self.path / name
        return name in self._files and path.is_file() and checksum(path) == self._files[name]

    def _matching(self, patterns: Iterable[str]) -> set[str]:
        paths = (path for pattern in patterns for path in self.path.glob(pattern))
        return {path.relative_to(self.path).as_posix() for path in paths if path.is_file()}

    def _record_pending(self) -> None:
        self._files |= {name: checksum(self.path / name) for name in self._matching(self._pending)}
        self._pending = ()
        self._save()

    def _save(self) -> None:
        ledger = {"request": self._request, "files": self._files, "pending": self._pending}
        write_json(self.path / LEDGER, ledger)


def _differences(old: KeyValues, new: KeyValues) -> list[str]:
    keys = []
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            keys += [f"{key}.{inner}" for inner in _differences(before, after)]
        elif before != after:
            values = f"{before}, now {after}"
            is_short = None not in (before, after) and len(values) <= _LONGEST_VALUES_SHOWN
            keys.append(f"{key} ({values})" if is_short else key)
    return keys
