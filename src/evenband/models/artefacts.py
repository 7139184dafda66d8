"""What the eyes and the muscles leave in the signal, as features for a control."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evenband.data.windows import Montage
from evenband.dsp.bands import Band, bands_of
from evenband.models.channels import conform
from evenband.models.encoder import Encoder, TokenLayout
from evenband.models.flattened import compressed
from evenband.models.pooling import Pooling, View
from evenband.models.spectra import POWER_FLOOR, band_mean, cosine_basis, n_samples, welch
from evenband.recordings.recording import SFREQ
from evenband.settings import Settings

EYE_HERTZ = 4
_MOST_TERMS = 64
_OCTAVES = bands_of((0, 1, 2, EYE_HERTZ))
_MUSCLE_BANDS = tuple(
    Band(*edges)  # they keep clear of the mains
    for edges in ((46, 49), (52, 55), (55, 58), (62, 66), (66, 70), (70, 75), (75, 82), (82, 90))
)


class EyeSettings(Settings):
    channels: Montage = Montage(("Fp1", "Fp2"), (None, None))
    is_timed: bool = False  # whether windows begin at a set time from an event


class Eyes(Encoder):
    """The signal up to 4 Hz of some channels, and of each less their mean, which shows gaze."""

    kind = "eyes"
    settings_type = EyeSettings
    settings: EyeSettings
    needs_cpu = True
    parts = {"power": slice(len(_OCTAVES)), "waveform": slice(len(_OCTAVES), None)}

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        own, n_times = conform(signal, montage, self.settings.channels), signal.shape[-1]
        rows = torch.cat([own, own - own.mean(1, keepdim=True)], 1)
        spectrum = torch.view_as_real(torch.fft.rfft(rows, max(n_times, n_samples(1))))
        power = band_mean(spectrum.square().sum(-1), _OCTAVES, max(n_times, n_samples(1)))
        n_terms = min(1 + round(2 * EYE_HERTZ * n_times / SFREQ), _MOST_TERMS)
        terms = compressed((rows @ cosine_basis(n_times, n_terms, signal.device))[:, :, None])
        return torch.cat([(power + POWER_FLOOR).log()[:, :, None], terms], -1)

    def views(self, poolings: Sequence[Pooling]) -> list[View]:
        return [View("flatten", part) for part in list(self.parts)[: 1 + self.settings.is_timed]]

    def up_to(self, grid: Tensor, hertz: float) -> Tensor:
        return grid


class MuscleSettings(Settings):
    bands: tuple[Band, ...] = _MUSCLE_BANDS[:1]


class Muscles(Encoder):
    """Each channel's log power above the brain's usual bands."""

    kind = "muscles"
    settings_type = MuscleSettings
    settings: MuscleSettings
    layout = TokenLayout(per_channel=True)
    needs_cpu = True

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        power = band_mean(welch(signal), self.settings.bands, n_samples(1))
        return (power + POWER_FLOOR).log().unsqueeze(2)


def muscle_bands(usable: Band) -> tuple[Band, ...]:
    return tuple(b for b in _MUSCLE_BANDS if usable.low <= b.low and b.high - 1 <= usable.high)
