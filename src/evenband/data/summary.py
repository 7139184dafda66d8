"""An account of a corpus: what was read, dropped and skipped, and why."""

import json
import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any, TypedDict

import pandas as pd

from evenband.data.windows import channel_union
from evenband.recordings.recording import SFREQ
from evenband.storage import digest
from evenband.text import counted, listed

if TYPE_CHECKING:
    from evenband.data.corpus import Corpus

_MOST_LINES = 5


class SameSignal(TypedDict):
    """Files that are one recording."""

    files: list[str]
    counted: str | None  # the file that stands for all, unless another dataset has it
    subjects: list[str]
    identical: bool
    contested: bool


def summarise(corpus: "Corpus") -> dict[str, Any]:
    files = corpus.files[~corpus.files["copy"]]
    return {
        "name": corpus.name,
        "fingerprint": corpus.fingerprint,
        "simulated": corpus.is_simulated,
        "n_recordings": len(files),
        "n_subjects": int(files["subject"].nunique()),
        "n_without_subject": int(files["subject"].isna().sum()),
        "hours": float(files["n_times"].sum()) / SFREQ / 3600,
        "channels": channel_union(corpus.montages),
        "n_montages": len(corpus.montages),
        "native_sfreqs": _recordings_by_frequency(files["native_sfreq"]),
        "bandwidths": _recordings_by_frequency(files["bandwidth"]),
        "events": corpus.event_counts,
        "skipped": corpus.skipped[["recording", "reason"]].to_dict("records"),
        "dropped": _dropped(files),
        "notes": [{"note": note, "recordings": []} for note in corpus.notes] + _file_notes(files),
        "copies": _copies(corpus),
        "not_in_table": corpus.not_in_table,
        "left_out_by_pattern": _left_out(corpus),
    }


def remarks(corpus: "Corpus") -> list[str]:
    """What a user must hear on opening the corpus, in a few lines."""
    lines = skipped_lines(corpus.skipped)
    copies = []
    for group in _copies(corpus):
        if group["contested"]:
            verdict = "is filed under two subjects or labels, and is left out of scoring"
        else:
            verdict = "counts once" if group["counted"] else "is counted in another dataset"
        how = "" if group["identical"] else " (cropped or re-exported)"
        copies.append(f"One recording, {' = '.join(group['files'][:4])}{how}, {verdict}.")
    lines += _first(copies, "recordings have copies")
    if corpus.not_in_table:
        lines.append(f"Not in the table: {listed(corpus.not_in_table)}.")
    nameless = corpus.recordings["recording"][corpus.recordings["subject"].isna()]
    if 0 < len(nameless) < len(corpus.recordings):
        lines.append(f"No subject is known for {listed(nameless, 3)}.")
    if left_out := _left_out(corpus):
        lines.append(
            f"The pattern leaves out {counted(len(left_out), 'file')}: {listed(left_out, 3)}."
        )
    return lines + corpus.notes


def skipped_lines(skipped: pd.DataFrame) -> list[str]:
    """A line for each kind of reason. Reasons that differ only in their figures are one kind."""
    lines = []
    kinds = [re.sub(r"\d[\d.,]*", "", reason) for reason in skipped["reason"]]
    for _, files in skipped.groupby(pd.Series(kinds, skipped.index), sort=False):
        path, *others = files["recording"]
        likewise = f" Likewise {listed(others, 3)}." if others else ""
        lines.append(f"Skipped {path}: {files['reason'].iat[0]}{likewise}")
    return _first(lines, "reasons to skip a file")


def _first(lines: list[str], what: str) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    rest = f"{len(lines) - _MOST_LINES:,} more {what}; `evenband inspect` lists them all."
    return [*lines[:_MOST_LINES], rest]


def _recordings_by_frequency(frequencies: pd.Series) -> dict[str, int]:
    counts = frequencies.round(2).value_counts().sort_index()
    return {f"{frequency:g}": int(count) for frequency, count in counts.items()}


def _dropped(files: pd.DataFrame) -> list[dict[str, object]]:
    counts: Counter[tuple[str, str]] = Counter()
    for text, n_files in Counter(files["dropped"]).items():
        counts.update(dict.fromkeys(json.loads(text).items(), n_files))
    return [
        {"channel": channel, "reason": reason, "n_recordings": count}
        for (channel, reason), count in counts.most_common()
    ]


def _file_notes(files: pd.DataFrame) -> list[dict[str, object]]:
    paths = defaultdict(list)
    for path, text in zip(files["recording"].tolist(), files["notes"].tolist(), strict=True):
        for note in json.loads(text):
            paths[note].append(path)
    return [{"note": note, "recordings": recordings} for note, recordings in paths.items()]


def _copies(corpus: "Corpus") -> list[SameSignal]:
    files = corpus.files
    involved = files[files["original"].isin(files.loc[files["copy"], "original"].unique())]
    fingerprints = files["fingerprint"].to_numpy()
    groups: dict[int, SameSignal] = {}
    for file in involved.itertuples():
        blank = SameSignal(
            files=[], counted=None, subjects=[], identical=True, contested=bool(file.contested)
        )
        group = groups.setdefault(file.original, blank)
        group["files"].append(file.recording)
        group["subjects"] = sorted({*group["subjects"], *file.subjects})
        group["identical"] &= file.fingerprint == fingerprints[file.original]
        if not file.copy:
            group["counted"] = file.recording
    return list(groups.values())


def _left_out(corpus: "Corpus") -> list[str]:
    """What one shard's pattern leaves out, another's may hold."""
    held = {path for shard in corpus.shards for path in shard.index["recording"].tolist()}
    left_out = (path for shard in corpus.shards for path in shard.left_out)
    return [path for path in dict.fromkeys(left_out) if path not in held]


def combined(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    """One summary of several datasets, with the same keys, and each one's under `datasets`."""
    total = dict(summaries[0])
    for summary in summaries[1:]:
        for key, value in summary.items():
            if isinstance(value, bool):
                total[key] = total[key] and value
            elif isinstance(value, dict):
                total[key] = dict(Counter(total[key]) + Counter(value))
            elif not isinstance(value, str):
                total[key] = total[key] + value
    if len(summaries) > 1:
        total["name"] = listed(summary["name"] for summary in summaries)
        total["fingerprint"] = digest([summary["fingerprint"] for summary in summaries])
        total["channels"] = list(dict.fromkeys(total["channels"]))
    return total | {"datasets": summaries}
