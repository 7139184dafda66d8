"""Comparing the names of subjects and classes as people spell them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

from evenband.errors import EvenbandError
from evenband.text import listed

_WHOLE_NUMBER_AS_FLOAT = re.compile(r"(-?\d+)[.,]0{1,2}")
_NUMBER = re.compile(r"[-+]?(?:\d{1,15}|\d*\.\d+(?:e[-+]\d+)?)")
_LEADING_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)")
# `P7` and `C7` keep their letter: they are usually a patient and a control.
_SUBJECT_PREFIX = re.compile(r"^(?:sub-|(?:participant|subject|subj|sub|s)[-_ ]?(?=\d))+")


def spelling_key(text: object) -> str:
    """Equal for spellings that differ in case, spaces, leading zeros or a spreadsheet's `.0`."""
    plain = " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())
    if number := _WHOLE_NUMBER_AS_FLOAT.fullmatch(plain):
        plain = number[1]
    return _LEADING_ZEROS.sub("", plain)


def label_key(text: object) -> str:
    """Also equal with a full stop after a word, and for `1.5`, `1.50` and `1.5E+00`."""
    key = spelling_key(text).removesuffix(".")
    return f"{float(key):.17g}" if _NUMBER.fullmatch(key) else key


def name_key(text: object) -> str:
    """Equal for `007`, `7`, `sub-07`, ` S7 ` and `Subject07`.

    It can confuse two people. To pair two lists of names, use `match_names`, which cannot.
    """
    return spelling_key(_SUBJECT_PREFIX.sub("", spelling_key(text)))


def natural_key(text: str) -> tuple[list[str | int], str]:
    """Sorts `S2` before `S10`."""
    parts = re.split(r"(\d+)", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    """The distinct `names`, sorted, by their `key`."""
    groups = defaultdict(list)
    for name in sorted(set(names)):
        groups[key(name)].append(name)
    return dict(groups)


def match_names(names: Iterable[str], known: Iterable[str], source: object) -> dict[str, list[str]]:
    """For each of `names`, the spellings in `known` that mean it. Names with none are left out.

    The closest spelling wins, and what one name has claimed is not offered to another, so `S7`
    does not take the entry of `7`. Where that leaves a doubt, the error names `source`.
    """
    names, known = set(names), set(known)
    matches = {name: [name] for name in names & known}
    owned = {spelling_key(name) for name in matches}
    # `07` beside `7` is one more entry for the same name, unless both are among `names`.
    spare = grouped(known - names, spelling_key)
    closest = grouped(known, spelling_key)
    for name in names:
        key = spelling_key(name)
        if name in matches:
            matches[name] += spare.get(key, [])
        elif key in closest:
            matches[name] = closest[key]
            owned.add(key)

    unclaimed = grouped((name for name in known if spelling_key(name) not in owned), name_key)
    for key, rivals in grouped(names - matches.keys(), name_key).items():
        if key not in unclaimed:
            continue
        if any(len(grouped(side, spelling_key)) > 1 for side in (rivals, unclaimed[key])):
            raise EvenbandError(
                f"{source}: cannot tell how {listed(unclaimed[key])} and {listed(rivals)} pair "
                "up. Spell each subject as the file names do."
            )
        matches.update(dict.fromkeys(rivals, unclaimed[key]))
    return matches


def printable(text: str) -> str:
    """Shows the bytes of a file name that is not UTF-8 as escapes, so that it can be stored."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
