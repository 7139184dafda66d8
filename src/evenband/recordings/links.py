"""The files that a header names. Renaming a recording leaves the old names inside its header."""

import filecmp
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path, PureWindowsPath

from evenband.errors import EvenbandError
from evenband.recordings import folders


def namesake_and_named(header: Path, name: str, suffix: str) -> tuple[Path | None, Path | None]:
    """The file with the header's own stem and the one that it names, where they exist."""
    named = PureWindowsPath(name)
    namesake = folders.find(header.parent, header.stem + (named.suffix or suffix))
    return namesake, folders.find(header.parent, named.name)


def other_owner(file: Path, header: Path) -> Path | None:
    """Another header of the same format that has `file`'s stem."""
    owner = folders.find(file.parent, file.stem + header.suffix)
    return None if owner is None or owner.name == header.name else owner


def samples_of(header: Path, name: str, suffix: str) -> Path:
    """The file of samples that belongs to `header`, which calls it `name`."""
    namesake, named = namesake_and_named(header, name, suffix)
    owner = other_owner(named, header) if named else None
    if namesake and named and not owner and not _are_alike(namesake, named):
        raise EvenbandError(
            f"its samples could be {named.name}, which it names, or {namesake.name}, which has "
            "its name. Move the wrong one away."
        )
    if namesake:
        return namesake
    if named is None:
        raise EvenbandError(f"its samples ({name}) are missing. Put that file beside it.")
    if owner:
        raise EvenbandError(
            f"it names {named.name} as its samples, but those belong to {owner.name}. "
            f"Put its own beside it, as {header.stem}{named.suffix}."
        )
    return named


def among(header: Path, name: str, others: Mapping[str, Path], cleanup: ExitStack) -> Path:
    """A link to `header` called `name`, beside links to `others` under the names that MNE seeks."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    links = {PureWindowsPath(alias).name: file for alias, file in others.items()} | {name: header}
    for alias, file in links.items():
        if not (folder / alias).exists():  # the file system may ignore letter case
            (folder / alias).symlink_to(file.absolute())
    return folder / name


def _are_alike(first: Path, second: Path) -> bool:
    return first == second or filecmp.cmp(first, second, shallow=False)
