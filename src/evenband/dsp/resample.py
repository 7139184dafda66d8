"""Changing the sampling rate with soxr: flat to 0.45 of the lower rate, aliases under -100 dB."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import soxr

FLAT_SHARE = 0.45  # of the lower rate
_SETTLING_SAMPLES = 48  # of the lower rate; soxr's ringing has died down by then
_ROWS_PER_CALL = 256


def resampled_length(n_times: int, sfreq: float, target: float) -> int:
    return math.floor(n_times * target / sfreq + 0.5)


def resample(x: np.ndarray, sfreq: float, target: float) -> np.ndarray:
    """Resample `x` along its last axis, as float32. The first sample keeps its time.

    The ends are reflected, so that an offset does not ring.
    """
    x = np.asarray(x, dtype=np.float32)
    if sfreq == target:
        return x
    n_out = resampled_length(x.shape[-1], sfreq, target)
    margin, skip = _margin(sfreq, target)
    rows = x.reshape(-1, x.shape[-1])
    out = np.empty((len(rows), n_out), np.float32)
    for first in range(0, len(rows), _ROWS_PER_CALL):
        some = slice(first, first + _ROWS_PER_CALL)
        padded = np.pad(rows[some], ((0, 0), (margin, margin)), "reflect")
        out[some] = soxr.resample(padded.T, sfreq, target).T[:, skip : skip + n_out]
    return out.reshape(*x.shape[:-1], n_out)


def resample_blocks(
    blocks: Iterable[np.ndarray], n_times: int, sfreq: float, target: float
) -> Iterator[np.ndarray]:
    """`resample` for `n_times` samples that arrive as `(n_channels, n)` float32 blocks."""
    if sfreq == target:
        yield from blocks
        return
    margin, skip = _margin(sfreq, target)
    wanted = resampled_length(n_times, sfreq, target)
    streams: list[soxr.ResampleStream] = []
    for block, is_last in with_reflected_ends(blocks, margin):
        # A stream for each channel is faster than one for all, which interleaves them.
        streams = streams or [soxr.ResampleStream(sfreq, target, 1) for _ in block]
        pairs = zip(streams, block, strict=True)
        out = np.stack([stream.resample_chunk(row, is_last) for stream, row in pairs])
        kept = out[:, skip : skip + wanted]
        skip, wanted = max(0, skip - out.shape[1]), wanted - kept.shape[1]
        yield kept


def with_reflected_ends(
    blocks: Iterable[np.ndarray], margin: int
) -> Iterator[tuple[np.ndarray, bool]]:
    """The blocks between their reflected ends, each with whether it is the last."""
    edge, started = None, False
    for block in blocks:
        if edge is not None and (not started or block.shape[1] <= margin):
            edge = np.hstack([edge, block])
        else:
            edge = block
        if started:
            yield block, False
        elif edge.shape[1] > margin:
            started = True
            yield np.pad(edge, ((0, 0), (margin, 0)), "reflect"), False
        edge = edge[:, -margin - 1 :]
    if edge is not None:
        padded = np.pad(edge, ((0, 0), (margin, margin)), "reflect")
        yield (padded[:, -margin:] if started else padded), True


@lru_cache
def _margin(sfreq: float, target: float) -> tuple[int, int]:
    """Samples to add at each end, and the whole number of output samples that they become."""
    shortest = math.ceil(_SETTLING_SAMPLES * max(1, sfreq / target))
    lengths = np.arange(shortest, shortest + math.ceil(2 * sfreq))
    outputs = lengths * target / sfreq
    best = np.abs(outputs - outputs.round()).round(9).argmin()
    return int(lengths[best]), round(outputs[best])
