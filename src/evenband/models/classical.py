"""The classical features that every encoder is measured against."""

from torch import Tensor

from evenband.data.windows import Montage
from evenband.dsp.bands import bands_of
from evenband.models.encoder import Encoder, TokenLayout
from evenband.models.flattened import TOP_HERTZ, compressed, levelled_cosines, log_spectra
from evenband.models.spectra import (
    POWER_FLOOR,
    band_mean,
    cosine_basis,
    n_samples,
    welch,
    without_bands_over,
)
from evenband.recordings.recording import SFREQ

MOST_TERMS = 64


class BandPower(Encoder):
    """Log Welch power of each channel in the five canonical bands."""

    kind = "bandpower"
    layout = TokenLayout(per_channel=True)
    needs_cpu = True
    bands = bands_of("canonical")

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        power = band_mean(welch(signal), self.bands, n_samples(1))
        return (power + POWER_FLOOR).log().unsqueeze(2)

    def up_to(self, grid: Tensor, hertz: float) -> Tensor:
        return without_bands_over(grid, self.bands, hertz)


class Spectrum(BandPower):
    """Log Welch power of each channel at 1, 2, ... 45 Hz."""

    kind = "spectrum"
    bands = bands_of(tuple(range(1, 47)))


class Waveform(Encoder):
    """Each channel's slow cosine terms, in units of the window's own size."""

    kind = "waveform"
    layout = TokenLayout(per_channel=True)
    needs_cpu = True
    needs_events = True

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        seconds = signal.shape[-1] / SFREQ
        n_terms = min(round(2 * seconds * _slowest(seconds)), MOST_TERMS)
        terms = signal @ cosine_basis(signal.shape[-1], n_terms, signal.device)
        return compressed(terms.unsqueeze(2))

    def up_to(self, grid: Tensor, hertz: float) -> Tensor:
        return grid


def _slowest(seconds: float) -> float:
    """Hz. A short window holds an evoked response, and a long one slow potentials."""
    return min(max(4, 12 / seconds), 20)


class Whitened(Encoder):
    """Log power at 1, 2, ... 45 Hz of what each channel does not share with the others."""

    kind = "whitened"
    layout = TokenLayout(per_channel=True)
    needs_cpu = True

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        return log_spectra(signal)[:, :, 1:]

    def up_to(self, grid: Tensor, hertz: float) -> Tensor:
        return without_bands_over(grid, Spectrum.bands, hertz)


class Cosines(Encoder):
    """Each channel up to 45 Hz as cosine terms, levelled. Nothing of that band is lost."""

    kind = "cosines"
    layout = TokenLayout(per_channel=True)
    needs_cpu = True

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        return (signal @ levelled_cosines(signal.shape[-1], signal.device)).unsqueeze(2)

    def up_to(self, grid: Tensor, hertz: float) -> Tensor | None:
        return grid if hertz >= TOP_HERTZ else None
