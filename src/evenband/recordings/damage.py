"""Events that mark damage: spans that are bad, and boundaries between segments."""

import re

from evenband.recordings.recording import Event

# BrainVision keeps other programs' annotations as comments.
_BAD_SPAN = re.compile(r"(?:Comment/)?(?:BAD(?![A-Za-z])|(?i:bad[_ ]))")
_BOUNDARY = re.compile(r"(?:comment/)?(?:edge )?boundary$|new segment/|dc correction/", re.I)


class ClassEvent(Event):
    """An event that `classes` asks for, and that therefore marks no damage, whatever its name."""


def is_bad_span(event: Event) -> bool:
    return not isinstance(event, ClassEvent) and bool(_BAD_SPAN.match(event.name))


def is_boundary(event: Event) -> bool:
    return bool(_BOUNDARY.match(event.name))


def is_occurrence(event: Event) -> bool:
    """Whether `event` is something that happened, rather than a mark of damage."""
    return not (is_bad_span(event) or is_boundary(event))
