"""Filter-bank canonical correlation with every frequency at which a stimulus might flicker."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from evenband.data.windows import Montage
from evenband.dsp.bands import Band
from evenband.models.encoder import Encoder
from evenband.models.matrices import mean_eigenvalue, shrunk, square_roots
from evenband.models.spectra import POWER_FLOOR, band_pass, n_samples
from evenband.recordings.recording import SFREQ

FREQUENCIES = tuple(quarter / 4 for quarter in range(20, 181))
SUB_BANDS = (Band(4, 48), Band(14, 48), Band(24, 48))
_MOST_CHANNELS = 12  # with more, noise alone correlates well
_LONGEST = n_samples(4)  # a longer piece would resolve frequencies between those of the grid
_SHRINKAGE = 0.01
_SQUARINGS = 3


class Correlations(Encoder):
    """For each frequency and sub-band, the largest correlation with it and its second harmonic."""

    kind = "correlations"
    needs_cpu = True

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        backmost = sorted(
            range(len(montage.ch_names)),
            key=lambda row: ((montage.positions[row] or (0, 0, 0))[1], montage.ch_names[row]),
        )
        length = min(signal.shape[-1], _LONGEST)
        pieces = signal[:, backmost[:_MOST_CHANNELS]].unfold(-1, length, length).transpose(1, 2)
        bands = band_pass(pieces, SUB_BANDS).transpose(-2, -3)[..., ::2]
        _, whitening = square_roots(
            shrunk(bands @ bands.mT, _SHRINKAGE, POWER_FLOOR), 1 / _SHRINKAGE
        )
        projections = whitening @ bands @ _references(bands.shape[-1], signal.device)
        projections = projections.unflatten(-1, (-1, 4)).transpose(-2, -3)
        squares = _largest_eigenvalue(projections.mT @ projections)
        return squares.sqrt().mean(1).mT.flatten(1)[:, None, None]


def _largest_eigenvalue(matrices: Tensor) -> Tensor:
    """Nearly, by raising them to a power, since ONNX has no eigendecomposition."""
    level = mean_eigenvalue(matrices) + 1e-12
    power = matrices / level
    for _ in range(_SQUARINGS):
        power = power @ power
    return (level * (matrices.shape[-1] * mean_eigenvalue(power)) ** (0.5**_SQUARINGS))[..., 0, 0]


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _references(length: int, device: torch.device) -> Tensor:
    """`(length, 4 * n_frequencies)` at 100 Hz. A harmonic beyond the sub-bands is zero."""
    hertz = torch.tensor(FREQUENCIES, dtype=torch.float64)[:, None] * torch.tensor([1, 2])
    phases = 4 * torch.pi / SFREQ * torch.arange(length)[:, None, None] * hertz
    waves = F.normalize(torch.stack([phases.cos(), phases.sin()], -1), dim=0)
    return (waves * (hertz < SUB_BANDS[0].high)[..., None]).flatten(1).float().to(device)
