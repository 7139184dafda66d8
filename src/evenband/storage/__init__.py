"""Reading and writing files so that a crash loses nothing, and damage shows."""

import hashlib
import json
import os
import tomllib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash
from platformdirs import user_cache_path

from evenband.errors import EvenbandError

LEDGER = ".evenband.json"


def digest(value: object) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def checksum(path: Path, start: int = 0) -> str:
    """Of a file's bytes from `start` on."""
    with path.open("rb") as file:
        file.seek(start)
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise EvenbandError(f"{path} is damaged ({error}). Restore it or make it again.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise EvenbandError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise EvenbandError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise EvenbandError(
            f'{path} is not valid TOML: {error}. Write a line like key = "value" for each key, '
            "with / in paths."
        ) from None


def read_versioned(path: Path, kind: str, format_version: int) -> dict[str, Any]:
    """Read the JSON description of a stored `kind` (corpus, checkpoint, decoder)."""
    stored = read_json(path) if path.is_file() else None
    if not isinstance(stored, dict) or stored.get("kind") != kind:
        raise EvenbandError(
            f"{path.parent} is not an evenband {kind}: it has no {path.name} that says so. "
            "Check the path."
        )
    if stored.get("format_version") not in range(1, format_version + 1):
        raise EvenbandError(
            f"{path.parent} is a {kind} of format {stored.get('format_version')}, and this "
            f"version reads formats up to {format_version}. Upgrade evenband."
        )
    return stored


def cache_folder() -> Path:
    override = os.environ.get("EVENBAND_CACHE")
    return Path(override).expanduser().resolve() if override else user_cache_path("evenband")


def file_states(paths: Sequence[Path]) -> list[tuple[str, int, int, int] | None]:
    """Changes with any of the files. Copying tools preserve mtime, but none can set ctime."""
    states: list[tuple[str, int, int, int] | None] = []
    for path in paths:
        try:
            status = path.stat()
        except OSError:
            states.append(None)
        else:
            states.append((path.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return states
