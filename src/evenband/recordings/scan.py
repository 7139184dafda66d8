"""A pass over the stored samples: padding, missing values, dead or clipped channels, a hash."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenband.recordings.saturation import held_extremes, saturated_spans
from evenband.recordings.source import RawSignal

PADDING_SECONDS = 0.25
_LARGEST_SAMPLE = 1e15  # beyond this it is a code for a missing value, and would overflow


@dataclass(frozen=True)
class Scan:
    """Spans are `(n, 2)` arrays of sample numbers `start, stop`. Keys are channel indices."""

    padding: np.ndarray
    missing: dict[int, np.ndarray]
    constant: dict[int, float]
    saturated: dict[int, np.ndarray]
    fingerprint: str


def scan(source: RawSignal, channels: Sequence[int], fingerprinted: Sequence[int] = ()) -> Scan:
    """Scan `channels`, which share a rate, and fingerprint those among them that are asked for."""
    first = source.channels[channels[0]]
    shortest = max(2, math.ceil(PADDING_SECONDS * first.sfreq - 1e-9))
    hashes = [hashlib.sha256() for _ in channels]
    lowest, highest = np.full(len(channels), np.inf), np.full(len(channels), -np.inf)
    missing, still = defaultdict(list), []
    held: set[tuple[int, float]] = set()
    position, previous = 0, None
    for block in source.blocks(channels, 0, first.n_times):
        low, high = block.min(axis=1), block.max(axis=1)
        in_range = (low > -_LARGEST_SAMPLE) & (high < _LARGEST_SAMPLE)
        for row in np.flatnonzero(~in_range).tolist():
            absent = ~(np.abs(block[row]) < _LARGEST_SAMPLE)
            missing[channels[row]].append(runs(absent) + position)
            block[row, absent] = np.nan
            low[row], high[row] = np.fmin.reduce(block[row]), np.fmax.reduce(block[row])
        lowest, highest = np.fmin(lowest, low), np.fmax(highest, high)

        previous = block[:, 0] if previous is None else previous
        rises, falls = (_steps(block, previous, compare) for compare in (np.greater, np.less))
        for digest, bits in zip(hashes, rises, strict=True):
            digest.update(bits)
        moves = rises | falls
        held.update(held_extremes(block, moves, low, high))
        moving = np.unpackbits(np.bitwise_or.reduce(moves), count=block.shape[1])
        spans = runs(moving == 0)
        may_matter = (np.diff(spans)[:, 0] >= shortest - 1) | (spans[:, 0] == 0)
        still.append(spans[may_matter | (spans[:, 1] == block.shape[1])] + position)
        position, previous = position + block.shape[1], block[:, -1]

    # A run of samples that equal their predecessor begins with that predecessor.
    padding = np.maximum(union(still) - [1, 0], 0)
    ranges = highest - lowest
    alive = [
        row for row, index in enumerate(channels) if index in fingerprinted and ranges[row] > 0
    ]
    at_an_end = {row for row, value in held if value in (lowest[row], highest[row])}
    return Scan(
        padding=padding[np.diff(padding)[:, 0] >= shortest],
        missing={index: union(spans) for index, spans in missing.items()},
        constant={index: lowest[row] for row, index in enumerate(channels) if not ranges[row] > 0},
        saturated={
            channels[row]: saturated_spans(source, channels[row], lowest[row], highest[row])
            for row in at_an_end
            if ranges[row] > 0
        },
        fingerprint=_fingerprint([hashes[row].digest() for row in alive], ranges[alive], position),
    )


def runs(mask: np.ndarray) -> np.ndarray:
    """The spans in which `mask` is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def union(spans: Sequence[np.ndarray]) -> np.ndarray:
    """The given spans in order, joined where they touch or overlap."""
    joined = np.concatenate([np.empty((0, 2), np.int64), *spans])
    if len(joined) <= 1:
        return joined
    starts, stops = joined[joined[:, 0].argsort()].T
    stops = np.maximum.accumulate(stops)
    apart = starts[1:] > stops[:-1]
    return np.column_stack([starts[np.r_[True, apart]], stops[np.r_[apart, True]]])


def _steps(block: np.ndarray, previous: np.ndarray, compare: np.ufunc) -> np.ndarray:
    """A bit for each sample: how it compares with the one before."""
    steps = np.empty(block.shape, bool)
    compare(block[:, 0], previous, out=steps[:, 0])
    compare(block[:, 1:], block[:, :-1], out=steps[:, 1:])
    return np.packbits(steps, axis=1)


def _fingerprint(digests: list[bytes], ranges: np.ndarray, n_times: int) -> str:
    """A hash of where each channel rises, in any order of channels, and of the overall size.

    Saving in another format changes the samples' last digits and their unit, but not which of
    two neighbours is the greater. The size, to 1% and up to powers of 1000, tells apart signals
    of one shape. The odd shift keeps round amplitudes away from a rounding boundary.
    """
    size = math.floor(200 * math.log10(ranges.sum()) + 0.382) % 600 if len(ranges) else 0
    return hashlib.sha256(b"".join(sorted(digests)) + f"{n_times} {size}".encode()).hexdigest()[:24]
