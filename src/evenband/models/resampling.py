"""From 200 Hz to a model's own rate, on the tensor's device and with gradients."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from evenband.dsp import resample as soxr
from evenband.recordings.recording import SFREQ

_REACH = 96  # samples of the lower rate, on each side; the filter has died down by then


def resample(signal: Tensor, sfreq: float) -> Tensor:
    """`(..., n_times)` at 200 Hz as `dsp.resample` would give it at `sfreq`, ends reflected."""
    if sfreq == SFREQ:
        return signal
    kernels, stride, margin = _polyphase(sfreq)
    n_times = int(signal.shape[-1])
    padded = np.pad(np.arange(n_times), (margin, margin + stride), "reflect")
    rows = signal.float()[..., torch.from_numpy(padded).to(signal.device)]
    with torch.autocast(signal.device.type, enabled=False):
        weight = torch.from_numpy(kernels).to(signal.device)
        phases = F.conv1d(rows.reshape(-1, 1, len(padded)), weight, stride=stride)
    n_out = soxr.resampled_length(n_times, SFREQ, sfreq)
    return phases.mT.flatten(1)[:, :n_out].reshape(*signal.shape[:-1], n_out)


@lru_cache
def _polyphase(sfreq: float) -> tuple[np.ndarray, int, int]:
    """soxr's filter, read off its impulse responses: `(n_phases, 1, length)`, stride, margin."""
    n_phases, stride = Fraction(sfreq / SFREQ).limit_denominator(1000).as_integer_ratio()
    n_strides = math.ceil(_REACH * max(1, SFREQ / sfreq) / stride)
    responses = soxr.resample(np.eye((2 * n_strides + 1) * stride), SFREQ, sfreq)
    kernels = responses[:, n_strides * n_phases : (n_strides + 1) * n_phases]
    return np.ascontiguousarray(kernels.T[:, None]), stride, n_strides * stride
