"""Reading subject, session and label off a file's path."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

FIELDS = ("subject", "session", "label")

_TOKEN = re.compile(r"(\*\*/|\*\*|\*|\{\w+\})")
_ONE_SUBJECT = re.compile(r"\{subject=([^{}]+)\}")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_BIDS_NAME = re.compile(
    r"sub-(?P<subject>[A-Za-z0-9+]+)(?:_ses-(?P<session>[A-Za-z0-9+]+))?"
    r"(?:_[a-z]+-[^_]+)*_[a-z]+\.[\w.]+"
)


@lru_cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """The regular expression for a task's `pattern`. Raises ValueError for a faulty one."""
    if _ONE_SUBJECT.search(pattern) and "{subject}" in pattern:
        raise ValueError("it has both {subject} and {subject=NAME}; keep one")
    pattern = _ONE_SUBJECT.sub("", pattern).removeprefix("./") or "**"
    pieces = _TOKEN.split(pattern)  # literals at even places, tokens at odd
    expression = ""
    for index, piece in enumerate(pieces):
        name = piece.strip("{}")
        if index == len(pieces) - 1:
            stem, dot, suffix = piece.partition(".") if "/" not in piece else piece.rpartition(".")
            expression += re.escape(stem) + f"(?i:{re.escape(dot + suffix)})"
        elif index % 2 == 0:
            _check_separated(pieces, index)
            expression += re.escape(piece)
        elif piece in _WILDCARDS:
            expression += _WILDCARDS[piece]
        elif name not in FIELDS:
            raise ValueError(f"{piece} is no field; use {{subject}}, {{session}} or {{label}}")
        elif piece in pieces[1:index:2]:
            expression += f"(?P={name})"
        else:
            # Where a name can be cut in two ways the subject takes the shorter part, since a
            # subject that swallowed part of the label would put one person in two groups.
            expression += f"(?P<{name}>[^/]+{'?' if name == 'subject' else ''})"
    return re.compile(expression)


def _check_separated(pieces: list[str], index: int) -> None:
    if index == 0 or pieces[index]:
        return
    before, after = pieces[index - 1], pieces[index + 1]
    if before != "**/" and "{" in before + after:
        raise ValueError(
            f"nothing shows where {before} ends and {after} begins; "
            f"put the text that separates them in between, as in {before}_{after}"
        )


def path_fields(path: str, pattern: str | None) -> dict[str, str] | None:
    """What a BIDS name and `pattern` say of `path`, or None if the pattern leaves it out."""
    fields = {}
    if bids := _BIDS_NAME.fullmatch(path.rpartition("/")[2]):
        fields = {name: value for name, value in bids.groupdict().items() if value}
    if pattern is None:
        return fields
    if one := _ONE_SUBJECT.search(pattern):
        fields["subject"] = one[1]
    match = compile_pattern(pattern).fullmatch(path)
    return fields | match.groupdict() if match else None


def with_subject(pattern: str, paths: Sequence[str]) -> str | None:
    """`pattern` with a {subject} in place of a wildcard, if that finds several in all `paths`."""
    pieces = _TOKEN.split(pattern)
    trials = {"*": ("{subject}_*", "{subject}-*", "{subject}"), "**/": ("{subject}/**/",)}
    for index, piece in enumerate(pieces):
        for trial in trials.get(piece, ()):
            changed = "".join([*pieces[:index], trial, *pieces[index + 1 :]])
            with suppress(ValueError):
                subjects = {(path_fields(path, changed) or {}).get("subject") for path in paths}
                if None not in subjects and len(subjects) > 1:
                    return changed
    return None
