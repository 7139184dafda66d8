"""The inputs of evenband's own encoder: 0-45 Hz, with the usual fall in amplitude undone."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from evenband.models.matrices import shrunk, square_roots
from evenband.models.spectra import POWER_FLOOR, cosine_basis, n_samples
from evenband.recordings.recording import SFREQ

TOP_HERTZ = 45
_SHRINKAGE = 0.1  # limits how far whitening can raise a direction that holds only noise
_FRAMES_A_SECOND = 4
_WEIGHT_OF_A_HIDDEN_FRAME = 1e-4  # not 0, as a short window may have no other


class Flattened(NamedTuple):
    """Both end in an axis of rising frequencies, evenly spread up to `TOP_HERTZ`."""

    spectra: Tensor  # (n_windows, n_channels, 2, 45): as recorded, and spatially whitened
    waveforms: Tensor  # (n_windows, n_channels, n_patches, n_cosines)


def n_cosines(patch: int) -> int:
    return round(2 * TOP_HERTZ * patch / SFREQ)


def flattened(signal: Tensor, patch: int, hidden: Tensor | None = None) -> Flattened:
    """Nothing of the patches that `hidden`, `(n_windows, n_patches)`, marks is in the result."""
    with torch.autocast(signal.device.type, enabled=False):
        shown = None
        if hidden is not None:
            shown = (~hidden).repeat_interleave(patch, 1)[:, None].to(signal.dtype)
            signal = signal * shown
        patches = F.pad(signal, (0, -signal.shape[-1] % patch)).unflatten(-1, (-1, patch))
        cosines = patches @ levelled_cosines(patch, signal.device)
        return Flattened(log_spectra(signal, shown), compressed(cosines))


def log_spectra(signal: Tensor, shown: Tensor | None = None) -> Tensor:
    """Welch's log power at 1, 2, ... 45 Hz, of each channel and of its whitened counterpart.

    Whitening by the window's own covariance takes from each channel what it shares with the
    others. That removes the reference and most volume conduction, with no electrode positions.
    """
    length = min(n_samples(1), signal.shape[-1])
    hop = n_samples(1 / _FRAMES_A_SECOND)
    bins = signal.unfold(-1, length, hop).contiguous() @ fourier_basis(length, signal.device)
    if shown is not None:
        weights = shown.unfold(-1, length, hop).amin(-1).clamp(min=_WEIGHT_OF_A_HIDDEN_FRAME)
        bins = bins * (weights / weights.mean(-1, keepdim=True)).sqrt()[..., None]
    rows = bins.flatten(2)
    powers = [x.square().unflatten(-1, (-1, TOP_HERTZ)).mean(2) for x in (rows, whitened(rows))]
    return (torch.stack(powers, 2) + POWER_FLOOR).log()


def whitened(rows: Tensor) -> Tensor:
    """`(..., n_channels, n_values)`, with its own covariance between channels undone."""
    covariance = shrunk(rows @ rows.mT / rows.shape[-1], _SHRINKAGE, POWER_FLOOR)
    return square_roots(covariance, 1 / _SHRINKAGE)[1] @ rows


def compressed(cosines: Tensor) -> Tensor:
    """In units of the window's own size, which the spectra keep. Outliers are drawn in."""
    sizes = (cosines.square().mean((1, 2, 3), keepdim=True) + POWER_FLOOR).sqrt()
    values = (cosines / sizes).abs()
    return cosines.sign() * (values + (values.square() + 1).sqrt()).log()  # torch's asinh is slow


def levelling_gain(hertz: Tensor) -> Tensor:
    """1 at 10 Hz. It levels a spectrum whose power falls as 1 / f^1.5."""
    return ((hertz + 2) / 12) ** 0.75


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # a cached tensor is used in training too
def levelled_cosines(length: int, device: torch.device) -> Tensor:
    """`(length, n_cosines)`: the orthonormal DCT-II, times the gain."""
    orders = torch.arange(n_cosines(length), dtype=torch.float64)
    gains = levelling_gain(orders * SFREQ / (2 * length)).float().to(device)
    return cosine_basis(length, len(orders), device) * gains


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def fourier_basis(length: int, device: torch.device) -> Tensor:
    """`(length, 90)`: Hann-tapered cosines, then sines, times the gain. A constant gives 0."""
    hertz = torch.arange(1, TOP_HERTZ + 1, dtype=torch.float64)
    phases = 2 * torch.pi / SFREQ * torch.arange(length)[:, None] * hertz
    taper = F.normalize(torch.hann_window(length, dtype=torch.float64), dim=0)[:, None]
    basis = (
        torch.cat([phases.cos(), phases.sin()], 1)
        * taper
        * levelling_gain(hertz).repeat(2)
        * 2**0.5
    )
    return (basis - basis.mean(0)).float().to(device)
