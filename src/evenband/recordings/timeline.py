"""Cutting a recording into the segments that are continuous, finite and not marked bad."""

from collections.abc import Sequence

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.events import is_bad_span, is_boundary
from evenband.recordings.recording import Event, Segment
from evenband.recordings.scan import union
from evenband.recordings.source import Channel, RawSignal

SHORTEST_SEGMENT_SECONDS = 0.1


def usable_segments(
    source: RawSignal,
    channel: Channel,
    events: Sequence[Event],
    padding: np.ndarray,
    missing: np.ndarray,
) -> list[Segment]:
    """What lies between the gaps. The source's notes tell what was left out."""
    sfreq, n_times = channel.sfreq, channel.n_times
    starts = np.array([round(mark.stored * sfreq) for mark in source.clock_marks])
    stops = np.append(starts[1:], n_times)
    onsets = np.array([mark.onset for mark in source.clock_marks])
    if np.any(onsets[1:] < (onsets + (stops - starts - 1.5) / sfreq)[:-1]):
        raise EvenbandError("its records overlap in time. It is damaged; export it again.")

    def sample_at(seconds: float) -> int:
        at = max(0, int(np.searchsorted(onsets, seconds, "right")) - 1)
        return int(np.clip(starts[at] + np.rint((seconds - onsets[at]) * sfreq), 0, stops[at]))

    marked = [(e.onset, e.onset + max(e.duration, 0)) for e in events if is_bad_span(e)]
    bad = union([np.array([[sample_at(start), sample_at(stop)]]) for start, stop in marked])
    # EEGLAB puts a boundary halfway between the two samples that it parts.
    cuts = {
        *starts.tolist(),
        *(sample_at(e.onset + 0.25 / sfreq) for e in events if is_boundary(e)),
    }
    if inner := cuts - {0, n_times}:
        source.notes.append(f"split into {len(inner) + 1} segments at gaps, boundaries or epochs")
    left_out = {"padding": padding, "missing values": missing, "spans marked bad": bad}
    losses = [
        f"{np.diff(spans).sum() / sfreq:.3g} s of {what}"
        for what, spans in left_out.items()
        if np.diff(spans).sum()
    ]
    source.notes += [f"left out {loss}" for loss in losses]

    edges = np.array([[cut, cut] for cut in (*cuts, n_times)])
    between = union([*left_out.values(), edges]).ravel()[1:-1].reshape(-1, 2)
    between = between[np.diff(between)[:, 0] >= SHORTEST_SEGMENT_SECONDS * sfreq]
    if len(between) == 0:
        after = f" after leaving out {' and '.join(losses)}" if losses else ""
        raise EvenbandError(
            f"too short: none of its {n_times / sfreq:.3g} s is {SHORTEST_SEGMENT_SECONDS} s of "
            f"continuous signal{after}. Leave it out, or export it again."
        )
    mark = np.searchsorted(starts, between[:, 0], "right") - 1
    segment_onsets = onsets[mark] + (between[:, 0] - starts[mark]) / sfreq
    return list(map(Segment, *between.T.tolist(), segment_onsets.tolist()))
