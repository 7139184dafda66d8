"""Sleep scorings: a stage for each epoch with no times, and the XML of sleep archives."""

import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from evenband.errors import EvenbandError
from evenband.recordings import tables
from evenband.recordings.event_times import Timebase
from evenband.recordings.recording import Event
from evenband.recordings.source import event_name, number

STAGE_HEADERS = ("stage", "sleep stage", "stages", "hypnogram")
_EPOCH_SECONDS = 30
_OTHER_EPOCH_SECONDS = (20, 15, 10, 5, 4, 2, 1)
_MOST_STAGES = 16
_STAGE = re.compile(
    r"(?:sleep[ _-]?)?(?:stage[ _-]?)?"
    r"(?:[ns]?-?\d|w(?:ake)?|awake|r|n?rem ?\d?|mt?|\?|n/?a|nan)",
    re.I,
)


def stages_by_line(rows: list[tables.Row], base: Timebase) -> list[str] | None:
    """The stages of a file that has one on each line and nothing else, or None for any other."""
    cells = [[cell for cell in row if cell] for row in rows]
    lines = [tables.code_name(" ".join(row)) for row in cells]
    counts = Counter(lines)
    scored = [
        at
        for at, line in enumerate(lines)
        if len(cells[at]) == 1
        and not line.startswith(("#", "%"))
        and (_STAGE.fullmatch(line) or (counts[line] > 1 and re.match(r"\w", line)))
    ]
    if len(scored) <= (len(lines) - counts[""]) / 2:
        return None
    # Below a header every line is an epoch, even one that reads like no stage.
    headers = [at for at in range(scored[0]) if tables.find_column([lines[at]], *STAGE_HEADERS)]
    first = headers[-1] + 1 if headers else scored[0]
    body = [line for line in lines[first : scored[-1] + 1] if not line.startswith(("#", "%"))]
    if len(set(body)) > _MOST_STAGES:
        return None
    # An empty line is an unscored epoch only if the night would be too short without it.
    filled = [line for line in body if line]
    return body if abs(len(body) - base.length // _EPOCH_SECONDS) < 0.5 else filled


def stage_events(stages: list[str], base: Timebase, file: str) -> list[Event]:
    """An event for each epoch, from the recording's start. An empty stage is unscored."""
    seconds = _epoch_seconds(len(stages), base, file)
    return [
        Event(float(index * seconds), float(seconds), stage)
        for index, stage in enumerate(stages)
        if stage
    ]


def _epoch_seconds(n_epochs: int, base: Timebase, file: str) -> int:
    for seconds in (_EPOCH_SECONDS, *_OTHER_EPOCH_SECONDS):
        if abs(n_epochs - base.length / seconds) <= 1:
            if seconds != _EPOCH_SECONDS:
                base.note(f"the stages of {file} fill it as events of {seconds} s each")
            return seconds
    scored = f"{n_epochs:,} stages, which at {_EPOCH_SECONDS} s each last"
    scored += f" {n_epochs * _EPOCH_SECONDS:,} s, and the recording lasts {base.length:,.0f} s"
    if not 0.7 <= n_epochs * _EPOCH_SECONDS / base.length <= 1.1:
        raise EvenbandError(
            f"{file} has {scored}. Check that they belong together, or add an `onset` column."
        )
    base.note(f"{file} has {scored}; these events are counted from its start")
    return _EPOCH_SECONDS


def read_scoring_xml(file: Path) -> list[Event]:
    """The scored events and stages of the NSRR's and Compumedics Profusion's XML."""
    try:
        root = ElementTree.parse(file).getroot()
    except ElementTree.ParseError as error:
        raise EvenbandError(f"{file.name} is not valid XML ({error}). Export it again.") from None

    def text(element: ElementTree.Element, tag: str) -> str:
        return element.findtext(f"{{*}}{tag}", "").strip()

    def seconds(cell: str) -> float:
        if (value := number(cell)) is None:
            raise EvenbandError(f"{file.name} gives {cell!r} as a time. Write plain seconds.")
        return value

    if all(root.find(f".//{{*}}{tag}") is None for tag in ("ScoredEvents", "SleepStages")):
        raise EvenbandError(
            f"{file.name} has no `ScoredEvents` or `SleepStages`, as the XML of the NSRR and of "
            "Profusion has. Export the scoring as a table with `onset`, `duration` and `label`."
        )
    events = []
    for scored in root.iterfind(".//{*}ScoredEvent"):
        name = text(scored, "EventConcept") or text(scored, "Name") or "event"
        if name != "Recording Start Time":  # it spans the night, and only carries the clock
            onset, duration = text(scored, "Start"), text(scored, "Duration") or "0"
            events.append(Event(seconds(onset), seconds(duration), event_name(name)))
    epoch = seconds(text(root, "EpochLength") or str(_EPOCH_SECONDS))
    stages = [(stage.text or "").strip() for stage in root.iterfind(".//{*}SleepStage")]
    return events + [Event(at * epoch, epoch, stage) for at, stage in enumerate(stages) if stage]
