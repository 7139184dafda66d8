"""What `inspect` reports: the size of the job, then a verdict on each file."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.index import Dataset
from evenband.data.listing import Listing
from evenband.data.names import natural_key
from evenband.data.store import SIGNAL_DTYPE
from evenband.data.summary import combined, remarks
from evenband.errors import EvenbandError
from evenband.progress import say
from evenband.recordings.recording import SFREQ
from evenband.text import counted

_MOST_HEADERS = 200


def estimate(found: Sequence[Listing | Dataset]) -> dict[str, float]:
    """Hours of signal and bytes of corpus. Of an archive, only a sample of headers is read."""
    n_files, seconds, channel_seconds = 0, 0.0, 0.0
    for item in found:
        if isinstance(item, Listing):
            paths = list(item.recordings.values())
            sample = paths[:: -(-len(paths) // _MOST_HEADERS)]
            sizes, weight = _from_headers(sample, item), len(paths) / len(sample)
        else:
            paths, usable = item.index["recording"].tolist(), item.index.dropna(subset="key")
            counts = [len(json.loads(text)[0]) for text in usable["channels"]]
            sizes, weight = list(zip(usable["n_times"] / SFREQ, counts, strict=True)), 1
        n_files += len(paths)
        seconds += weight * sum(duration for duration, _ in sizes)
        channel_seconds += weight * sum(duration * n_channels for duration, n_channels in sizes)
    hours, n_bytes = seconds / 3600, round(channel_seconds * SFREQ * SIGNAL_DTYPE.itemsize)
    disk = f"{n_bytes / 1e9:,.1f} GB" if n_bytes > 1e9 else f"{n_bytes / 1e6:,.1f} MB"
    length = f"{hours:,.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
    say(f"{counted(n_files, 'file')}: about {length}, and {disk} once prepared.")
    return {"n_files": n_files, "hours": hours, "disk_bytes": n_bytes}


def _from_headers(paths: Sequence[Any], listing: Listing) -> list[tuple[float, int]]:
    from evenband.recordings.preprocess import survey

    sizes = []
    for path in paths:
        with suppress(Exception):  # the full reading that follows gives the reason
            header = survey(path, listing.task.read_options)
            sizes.append((header.duration, header.n_channels))
    return sizes


def inspection(corpora: Sequence[Corpus]) -> dict[str, Any]:
    summary = combined([corpus.summary() for corpus in corpora])
    for corpus, dataset in zip(corpora, summary["datasets"], strict=True):
        dataset |= _windows(corpus)
    return {
        "recordings": [verdict for corpus in corpora for verdict in _verdicts(corpus)],
        "summary": summary,
        "remarks": [line for corpus in corpora for line in remarks(corpus)],
    }


def _windows(corpus: Corpus) -> dict[str, object]:
    """The tally of the labelled windows, or what stands in their way."""
    if not corpus.is_labelled or corpus.files.empty:
        return {"windows": None, "problem": None}
    try:
        return {"windows": labelled_windows(corpus).tally, "problem": None}
    except EvenbandError as error:
        return {"windows": None, "problem": str(error)}


def _verdicts(corpus: Corpus) -> list[dict[str, object]]:
    blank = dict.fromkeys(
        ("subject", "session", "label", "reason", "sfreq", "duration", "bandwidth")
    )
    verdicts: list[dict[str, object]] = [
        {"path": file.recording, "status": "skipped"}
        | blank
        | {"subject": file.subject, "reason": file.reason}
        | {"channels": [], "dropped": {}, "notes": [], "events": {}}
        for file in corpus.skipped.itertuples()
    ]
    same_signal: dict[int, list[str]] = {}
    for file in corpus.files.itertuples():
        same_signal.setdefault(file.original, []).append(file.recording)
    for file in corpus.files.itertuples():
        notes = json.loads(file.notes)
        if copies := [path for path in same_signal[file.original][:5] if path != file.recording]:
            notes.append(f"has the same signal as {', '.join(copies)}, and they count once")
        if file.contested:
            notes.append("is filed under two subjects or labels, and is left out of scoring")
        verdicts.append(
            {
                "path": file.recording,
                "status": "ok",
                "subject": file.subject,
                "session": file.session,
                "label": file.label,
                "reason": None,
                "sfreq": file.native_sfreq,
                "duration": file.duration,
                "bandwidth": file.bandwidth,
                "channels": list(corpus.montages[file.montage].ch_names),
                "dropped": json.loads(file.dropped),
                "notes": notes,
                "events": json.loads(file.events),
            }
        )
    return sorted(verdicts, key=lambda verdict: natural_key(str(verdict["path"])))
