"""Cutting a recording into the segments that are continuous, finite and not marked bad."""

from collections.abc import Sequence

import numpy as np

from evenband.errors import EvenbandError
from evenband.recordings.damage import is_bad_span, is_boundary
from evenband.recordings.recording import Event, Segment
from evenband.recordings.scan import union
from evenband.recordings.source import Channel, RawSignal

SHORTEST_SEGMENT_SECONDS = 0.1


class _Clock:
    """From seconds in the source to the stored samples of a channel."""

    def __init__(self, source: RawSignal, channel: Channel):
        self.sfreq = channel.sfreq
        self.starts = np.array([round(mark.stored * self.sfreq) for mark in source.clock_marks])
        self.stops = np.append(self.starts[1:], channel.n_times)
        self.onsets = np.array([mark.onset for mark in source.clock_marks])

    def sample_at(self, seconds: float) -> int:
        at = max(0, int(np.searchsorted(self.onsets, seconds, "right")) - 1)
        sample = self.starts[at] + np.rint((seconds - self.onsets[at]) * self.sfreq)
        return int(np.clip(sample, 0, self.stops[at]))

    def spans(self, events: Sequence[Event]) -> np.ndarray:
        times = [(event.onset, event.onset + max(event.duration, 0)) for event in events]
        return union([np.array([[self.sample_at(a), self.sample_at(b)]]) for a, b in times])


def is_mostly_marked_bad(source: RawSignal, channel: Channel) -> bool:
    """Leaving out its bad spans would then cost more than leaving out the channel."""
    if not channel.bad_spans:
        return False
    return bool(
        np.diff(_Clock(source, channel).spans(channel.bad_spans)).sum() >= channel.n_times / 2
    )


def in_prepared_rows(
    spans: np.ndarray, usable: Sequence[Segment], prepared: Sequence[Segment]
) -> np.ndarray:
    """What is left of `spans` of stored samples, once the `usable` segments are `prepared`."""
    stored, rows = (np.array([s[:2] for s in segments]).ravel() for segments in (usable, prepared))
    edges = np.rint(np.interp(spans, stored, rows)).astype(np.int64)
    return edges[edges[:, 0] < edges[:, 1]]


def usable_segments(
    source: RawSignal,
    used: Sequence[int],
    events: Sequence[Event],
    padding: np.ndarray,
    missing: np.ndarray,
) -> list[Segment]:
    """What lies between the gaps of the channels `used`. The notes tell what was left out."""
    channel = source.channels[used[0]]
    sfreq, n_times = channel.sfreq, channel.n_times
    clock = _Clock(source, channel)
    starts, onsets, sample_at = clock.starts, clock.onsets, clock.sample_at
    if np.any(onsets[1:] < (onsets + (clock.stops - starts - 1.5) / sfreq)[:-1]):
        raise EvenbandError("its records overlap in time. It is damaged; export it again.")

    own = [event for index in used for event in source.channels[index].bad_spans]
    bad = clock.spans([*filter(is_bad_span, events), *own])
    # EEGLAB puts a boundary halfway between the two samples that it parts.
    cuts = {
        *starts.tolist(),
        *(sample_at(e.onset + 0.25 / sfreq) for e in events if is_boundary(e)),
    }
    if source.epoch_seconds is not None:
        cuts |= _epoch_starts(source.epoch_seconds * sfreq, n_times, cuts - {0, n_times})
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


def _epoch_starts(stated: float, n_times: int, marked: set[int]) -> set[int]:
    """Where epochs of about `stated` samples begin, unless the `marked` cuts say otherwise."""
    length = round(stated)
    if not 1 < length <= n_times:
        if marked:
            return set()
        raise EvenbandError(
            "it is said to hold epochs, but not where they begin. Give their length in seconds "
            "as EpochLength in its _eeg.json."
        )
    # From the first sample to the last is a sample less than an epoch lasts.
    if n_times % length and n_times % (length + 1) == 0:
        length += 1
    starts = set(range(0, n_times, length))
    return starts if marked <= starts else set()
