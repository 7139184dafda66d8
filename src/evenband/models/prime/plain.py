"""The plain features that EEG-PRIME's encoder passes on, since tuning would lose them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from evenband.data.windows import Montage
from evenband.dsp.bands import bands_of
from evenband.models.channels import neighbour_weights, standard_montage
from evenband.models.classical import MOST_TERMS, Waveform
from evenband.models.descriptors import N_DESCRIPTORS, Descriptors
from evenband.models.flattened import TOP_HERTZ, compressed, log_spectra, whitened
from evenband.models.flicker import FREQUENCIES, SUB_BANDS, Correlations
from evenband.models.matrices import logarithm, shrunk
from evenband.models.prime.inputs import N_PATCHES, PIECE, patch_cosines, referenced
from evenband.models.spectra import POWER_FLOOR, mirrored_spectrum
from evenband.recordings.recording import SFREQ
from evenband.settings import Settings

_SITES = (
    *("Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz", "C4", "T8"),
    *("P7", "P3", "Pz", "P4", "P8", "O1", "O2"),
)
_KEPT_TERMS = 12  # cosines of a patch, 1 Hz apart
_SHRINKAGE = 0.01
_COUPLED = bands_of("canonical")

CHANNEL_PARTS = {
    "spectrum": TOP_HERTZ,
    "whitened": TOP_HERTZ,
    "waveform": _KEPT_TERMS * N_PATCHES,
    "evoked": MOST_TERMS,
    "coupling": len(_COUPLED) * len(_SITES),
    "shape": N_DESCRIPTORS,
}
PLAIN_PARTS = CHANNEL_PARTS | {"flicker": len(FREQUENCIES)}  # which is the same in every channel


def plain_features(signal: Tensor, montage: Montage) -> Tensor:
    """`(n_windows, n_channels, n_features)`: `PLAIN_PARTS`, end to end."""
    signal = referenced(signal, montage)
    # Whitening takes out a blink or drift that many channels share.
    evoked = Waveform(Settings()).encode(whitened(signal), montage)
    flicker = Correlations(Settings()).encode(signal, montage).unflatten(-1, (-1, len(SUB_BANDS)))
    parts = [
        log_spectra(signal),
        compressed(patch_cosines(signal[..., :PIECE], _KEPT_TERMS)),
        F.pad(evoked, (0, MOST_TERMS - evoked.shape[-1])),
        _coupling(signal, montage),
        Descriptors(Settings()).encode(signal, montage),
        flicker.mean(-1).expand(-1, signal.shape[1], -1, -1),
    ]
    return torch.cat([part.flatten(2) for part in parts], -1)


def _coupling(signal: Tensor, montage: Montage) -> Tensor:
    """Each channel's row of the logarithm of each band's covariance, between the 10-20 sites."""
    sites, per_hertz = standard_montage(_SITES), 2 * signal.shape[-1] / SFREQ
    there, back = (
        torch.from_numpy(neighbour_weights(*pair)).to(signal)
        for pair in ((sites, montage), (montage, sites))
    )
    spectrum = mirrored_spectrum(there @ signal).double() / signal.shape[-1]
    bands = [
        spectrum[:, :, int(low * per_hertz) : int(high * per_hertz) + 1].flatten(2)
        for low, high in _COUPLED
    ]
    covariances = torch.stack([band @ band.mT for band in bands], 1)
    return (back @ logarithm(shrunk(covariances, _SHRINKAGE, POWER_FLOOR)).float()).transpose(1, 2)
