"""Where a channel rests against the end of its amplifier's or its file's range."""

import numpy as np

from evenband.recordings.source import RawSignal

_BIN_SECONDS = 1.0
_LEAST_SHARE = 0.25  # of a bin; less is the tip of a blink
_NEAR_SHARE = 0.05  # of the channel's range
_BINS_PER_READ = 500


def held_extremes(
    block: np.ndarray, moves: np.ndarray, low: np.ndarray, high: np.ndarray
) -> list[tuple[int, float]]:
    """`(row, value)` where a row is seen to stay at its least or greatest value.

    `moves` has a packed bit for each sample that differs from the one before. Looking only at the
    end of each byte is quick, and no saturation that matters is short enough to be missed.
    """
    n_bytes = block.shape[1] // 8
    rows, columns = np.divmod(np.flatnonzero(moves[:, :n_bytes] & 0b11 == 0), max(n_bytes, 1))
    values = block[rows, 8 * columns + 7]
    return [
        (row, float(extremes[row]))
        for extremes in (low, high)
        for row in np.unique(rows[values == extremes[rows]]).tolist()
    ]


def saturated_spans(source: RawSignal, index: int, low: float, high: float) -> np.ndarray:
    """Sample spans in which a channel that ranges from `low` to `high` piles up at either.

    A smooth peak also repeats its value, but spends longer close to it than at it.
    """
    channel = source.channels[index]
    size = round(_BIN_SECONDS * channel.sfreq)
    spans = [np.empty((0, 2), np.int64)]
    for first in range(0, channel.n_times, size * _BINS_PER_READ):
        stop = min(first + size * _BINS_PER_READ, channel.n_times)
        values = source.read([index], first, stop)[0]
        steps = np.abs(np.diff(values))
        close = max(
            _NEAR_SHARE * (high - low), 4.5 * steps.min(where=steps > 0, initial=high - low)
        )
        bins = np.pad(values, (0, -len(values) % size), constant_values=np.nan).reshape(-1, size)
        for distance in (bins - np.float32(low), np.float32(high) - bins):
            at_end, near = distance == 0, (distance > 0) & (distance < close)
            counts = at_end.sum(axis=1)
            piled = _with_neighbours(counts) > _with_neighbours(near.sum(axis=1))
            piled &= counts >= _LEAST_SHARE * size
            # It may begin and end in bins that it hardly fills.
            found = np.flatnonzero((_with_neighbours(piled) > 0) & (counts > 0))
            edges = [at_end[found].argmax(axis=1), size - at_end[found, ::-1].argmax(axis=1)]
            spans.append(first + size * found[:, None] + np.column_stack(edges))
    return np.concatenate(spans)


def _with_neighbours(counts: np.ndarray) -> np.ndarray:
    return np.convolve(counts, [1, 1, 1])[1:-1]
