"""What was read, what was left out, and what was done to the rest."""

from collections import Counter
from collections.abc import Iterator, Mapping

from evenband.recordings.recording import SFREQ
from evenband.recordings.transform import Preprocessing
from evenband.report.data import duration
from evenband.results.scores import Results
from evenband.settings import KeyValues
from evenband.text import counted, joined

_OCULAR = {
    "ica": "FastICA (Hyvärinen, 1999) with at most 20 components; the one most like each EOG "
    "channel, or else each frontal derivation, was removed if their correlation exceeded 0.5",
    "regression": "regression on the EOG channels, or else on frontal derivations (Gratton et al., "
    "1983)",
}


def data(content: Results, dataset: KeyValues | None) -> Iterator[str]:
    task = content.task
    if content.data.simulated:
        yield "The data are simulated: no person was recorded."
    if dataset:
        n_subjects = dataset["n_subjects"]
        people = f" of {counted(n_subjects, 'subject')}" if n_subjects else ""
        yield (
            f"We read {counted(dataset['n_recordings'], 'recording')}{people}: "
            f"{duration(3600 * dataset['hours'])} on {counted(len(dataset['channels']), 'channel')}"
            f" ({', '.join(dataset['channels'])}), at {joined(dataset['native_sfreqs'])} Hz."
        )
    elif found := content.results[0].explanation:
        yield f"The channels were {joined(found.channels)}."
    length, offset = task["window"], task["offset"]
    if task["stride"] == 0 and task["label"] == "events":
        yield f"One window was cut from {offset:g} to {offset + length:g} s relative to each event."
    else:
        yield f"Windows of {length:g} s were cut every {task['stride'] or length:g} s."
    if content.is_number:
        yield f"The target was the number “{content.label}”."
    each = [
        ("" if content.is_number else f"“{kept.label}”: ")
        + counted(kept.windows_kept, "window")
        + f" of {counted(kept.people_kept, 'subject')}" * bool(kept.people_kept)
        for kept in content.cohort
    ]
    yield f"The analysis used {'; '.join(each)}."


def exclusions(content: Results, dataset: KeyValues | None) -> Iterator[str]:
    if limit := content.task["reject"]:
        lost = {kept.label: kept.windows_lost for kept in content.cohort}
        yield (
            f"Windows in which a channel exceeded ±{limit:g} µV or was saturated were rejected: "
            f"{_tally(lost) or 'there were none'}."
        )
    else:
        yield "No window was rejected for its amplitude."
    yield "A channel that was flat within a window counted as missing there."
    for kept in content.cohort:
        if kept.people_lost:
            whose = "" if content.is_number else f" of “{kept.label}”"
            yield f"We lost {counted(kept.people_lost, 'subject')}{whose}: {_tally(kept.reasons)}."
    if dataset:
        yield from _left_out(dataset)
    yield from content.restrictions


def preprocessing(content: Results) -> Iterator[str]:
    task, (low, high) = content.task, content.task["band"]
    band = f"band-pass filtered at {low:g}-{high:g}" if low else f"low-pass filtered at {high:g}"
    notches = joined(f"{hertz:g}" for hertz in content.notches)
    yield (
        f"The signal was resampled to {SFREQ:g} Hz and {band} Hz with a zero-phase FIR filter "
        f"(Hamming window), {f'with a notch at {notches} Hz' if notches else 'without a notch'}."
    )
    if tuple(task["band"]) != Preprocessing().band:
        yield "What the filter left more than 1 Hz outside that band was removed from each window."
    if task["lookahead"] is False and low:
        yield "Each window lost what the high-pass had brought in from after its end."
    yield _references(content)
    if task["ocular"]:
        yield f"Ocular artefacts were removed by {_OCULAR[task['ocular']]}."
        found = [row.procedure.ocular_sources or [] for row in content.results if row.procedure]
        sizes = sorted({n for each in found for n in each})
        yield (
            "One spatial filter for all subjects was fitted without labels on the training "
            f"windows, and applied unchanged to the test windows. It removed {joined(sizes, 'or')} "
            "of the signal's dimensions."
        )
    if task["baseline"]:
        ends = task["offset"], task["offset"] + task["window"]
        start, end = (e if s is None else s for s, e in zip(task["baseline"], ends, strict=True))
        yield f"Each channel's mean from {start:g} to {end:g} s was subtracted as the baseline."


def reference_in_words(reference: str | list[str] | None) -> str:
    if isinstance(reference, list):
        return f"{'the mean of ' * (len(reference) > 1)}{joined(reference)} as the reference"
    return "the average reference" if reference == "average" else "the recorded reference"


def _references(content: Results) -> str:
    users: dict[str, list[str]] = {}
    for row in content.results:
        if row.procedure:
            users.setdefault(reference_in_words(row.procedure.reference), []).append(row.model)
    if len(users) == 1:
        return f"We used {next(iter(users))}."
    return f"We used {', and '.join(f'{how} for {joined(who)}' for how, who in users.items())}."


def _left_out(dataset: KeyValues) -> Iterator[str]:
    windows = dataset.get("windows", {})
    if n_skipped := len(dataset["skipped"]):
        yield f"We skipped {counted(n_skipped, 'file')} as unusable."
    copies = Counter(bool(copy["contested"]) for copy in dataset["copies"])
    if copies[False]:
        yield f"Copies of {counted(copies[False], 'recording')} were counted once."
    if copies[True]:
        yield f"We left out {counted(copies[True], 'recording')} with conflicting copies."
    unused = windows.get("recordings_left_out", [])
    if reasons := _tally(Counter(file["reason"] for file in unused)):
        yield f"Some recordings gave no window: {reasons}."
    if reasons := _tally(windows.get("events_without_window", {})):
        yield f"Some events gave no window: {reasons}."
    dropped: dict[tuple[str, int], list[str]] = {}
    for each in dataset["dropped"]:
        dropped.setdefault((each["reason"], each["n_recordings"]), []).append(each["channel"])
    for (reason, n), names in dropped.items():
        yield f"We dropped {joined(names)} from {counted(n, 'recording')} ({reason})."


def _tally(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{name} ({count:,})" for name, count in counts.items() if count)
