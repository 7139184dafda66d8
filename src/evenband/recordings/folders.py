"""Finding the files beside a recording in any letter case, with one listing for each folder."""

import os
import time
from bisect import bisect_left
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile
from pathlib import Path

_FOLDERS_KEPT = 64
_CLOCK_TICK_NS = 20_000_000


class _Listing(list[tuple[str, str]]):
    """Sorted `(lower-case name, name)` pairs."""

    @cached_property
    def stems(self) -> defaultdict[str, set[str]]:
        """By suffix."""
        stems = defaultdict(set)
        for key, _ in self:
            stem, dot, suffix = key.rpartition(".")
            stems[dot + suffix].add(stem)
        return stems


_listings: OrderedDict[Path, tuple[int, _Listing]] = OrderedDict()


def find(folder: Path, name: str) -> Path | None:
    """The entry of `folder` called `name`, preferably in that very case."""
    return next(iter(find_all(folder, [name])), None)


def find_all(folder: Path, names: Iterable[str]) -> list[Path]:
    """`find` for each of `names`, without those that are absent."""
    listing, paths = _listing(folder), []
    for name in names:
        first = bisect_left(listing, (name.lower(), ""))
        if found := [entry for key, entry in listing[first : first + 8] if key == name.lower()]:
            paths.append(folder / (name if name in found else found[0]))
    return paths


def starting_with(folder: Path, prefix: str, pattern: str = "*") -> list[Path]:
    """The entries whose names are `prefix` followed by `pattern`, in which only `*` is special."""
    names, prefix = _listing(folder), prefix.lower()
    pattern = pattern.lower().replace("[", "[[]").replace("?", "[?]")
    following = (names[i] for i in range(bisect_left(names, (prefix, "")), len(names)))
    return [
        folder / name
        for key, name in takewhile(lambda entry: entry[0].startswith(prefix), following)
        if fnmatchcase(key[len(prefix) :], pattern)
    ]


def holds(folder: Path, suffix: str) -> bool:
    return bool(_listing(folder).stems[suffix])


def has_unpaired(folder: Path, suffix: str, partner: str) -> bool:
    """Whether some file with `suffix` has no namesake with the suffix `partner`."""
    stems = _listing(folder).stems
    return not stems[suffix] <= stems[partner]


def _listing(folder: Path) -> _Listing:
    """Listed again only once the folder has changed."""
    folder = folder.absolute()
    try:
        changed = folder.stat().st_mtime_ns
        if (kept := _listings.get(folder)) and kept[0] == changed:
            _listings.move_to_end(folder)
            return kept[1]
        # A second change within one tick of the file system's clock would go unnoticed.
        settled = abs(time.time_ns() - changed) > _CLOCK_TICK_NS
        with os.scandir(folder) as entries:
            names = _Listing(sorted((entry.name.lower(), entry.name) for entry in entries))
    except OSError:
        return _Listing()
    if settled:
        _listings[folder] = (changed, names)
        if len(_listings) > _FOLDERS_KEPT:
            _listings.popitem(last=False)
    return names
