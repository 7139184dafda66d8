"""What EEG-PRIME's network sees of each channel."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from evenband.data.windows import Montage
from evenband.dsp.bands import Band
from evenband.models.brainpro.template import TEMPLATE
from evenband.models.channels import can_be_averaged, standard_montage
from evenband.models.flattened import TOP_HERTZ, fourier_basis
from evenband.models.spectra import (
    POWER_FLOOR,
    band_pass,
    cosine_basis,
    n_samples,
)
from evenband.recordings.recording import SFREQ

Limits = tuple[float, float]

PATCH, N_PATCHES = n_samples(0.5), 8
PIECE = PATCH * N_PATCHES
_LANDMARKS = tuple(TEMPLATE)
# Hz. The first three are also followed over time, and the last is the widest.
_BANDS = (
    *((4, 8), (8, 14), (14, 31), (1, 4), (8, 11), (11, 14)),
    *((14, 21), (21, 31), (31, 46), (8, 31)),
)
_N_FOLLOWED = 3
_SLOW_TERMS = 7  # cosines of a patch, 1 Hz apart
FEWEST_OF_A_DENSE_CAP = 6
_LANDMARK_METRES, _NEIGHBOURHOOD_METRES, _HEAD_METRES = 0.03, 0.05, 0.1
_FLOOR = 1e-3  # of a window's mean power: a band that is cut off then carries nothing

N_INPUTS = 4 * len(_BANDS) + (2 * _N_FOLLOWED + _SLOW_TERMS) * N_PATCHES + TOP_HERTZ
N_PLACES = len(_LANDMARKS) + 4


def network_inputs(signal: Tensor, montage: Montage, band: Limits | None = None) -> Tensor:
    """`(n_windows, n_channels, N_INPUTS)` from up to 4 s. Gain and reference make no difference.

    Each channel is taken as it is and less its neighbours: its band powers beside the cap's, the
    cap's own, their course over time, and its slow waveform. Nothing outside `band` has any effect.
    A sparse cap has no course, and compares its channels in the widest band alone: more detail
    scored worse on new people, and would hold one lab's timing.
    """
    signal = band_pass(signal, (Band(*band),))[:, :, 0] if band else signal
    derivations = _derivations(montage, signal.device)
    signal = F.pad(signal, (0, max(0, PATCH - signal.shape[-1])))
    derived = (derivations @ signal).unflatten(1, (2, -1)).transpose(1, 2)
    basis, band_weights = _filter_bank(band or (0, SFREQ), signal.device)
    bins = derived.unfold(-1, PATCH, PATCH // 2) @ basis
    power = bins.square() @ band_weights  # (n_windows, n_channels, 2, n_frames, n_bands)
    floor = _FLOOR * power.mean((1, 2, 3, 4), keepdim=True) + POWER_FLOOR
    levels = (power.mean(3, keepdim=True) + floor).log()
    cap = levels.mean(1, keepdim=True)
    course = (power + floor).log()[..., :_N_FOLLOWED].transpose(3, 4)
    course = F.pad(course - course.mean(-1, keepdim=True), (0, 2 * N_PATCHES - course.shape[-1]))
    contrasts = levels - cap
    if signal.shape[1] < FEWEST_OF_A_DENSE_CAP:
        contrasts = F.pad(2 * contrasts[..., -1:], (len(_BANDS) - 1, 0))
        course = torch.zeros_like(course)
    frame = min(2 * PATCH, signal.shape[-1])
    fine = derived[:, :, 0].unfold(-1, frame, PATCH) @ fourier_basis(frame, signal.device)
    fine = fine.square().unflatten(-1, (2, -1)).mean((1, 2, 3))[:, None]
    fine = (fine + floor.flatten(2)).log()
    of_cap = torch.cat(
        [
            (cap - cap[:, :, :1].mean(-1, keepdim=True)).flatten(2) / 2,
            (fine - fine.mean(-1, keepdim=True)) / 2,
        ],
        -1,
    )
    size = (derived[:, :, 0].square().mean((1, 2), keepdim=True) + POWER_FLOOR).sqrt()
    slow = patch_cosines(derived[:, :, 0] / size, _SLOW_TERMS) / 4
    own = [2 * contrasts, course.unflatten(-1, (-1, 2)).mean(-1), slow.clamp(-3, 3)]
    return torch.cat([*(x.flatten(2) for x in own), of_cap.expand(-1, signal.shape[1], -1)], -1)


def referenced(signal: Tensor, montage: Montage) -> Tensor:
    """Under the average reference, unless the channels are few or bipolar."""
    return _derivations(montage, signal.device)[: signal.shape[1]] @ signal


@lru_cache(maxsize=64)
def places(montage: Montage, is_mirrored: bool = False) -> np.ndarray:
    """`(n_channels, N_PLACES)`: coordinates, nearness to each 10-10 site, and if it is placed."""
    points = coordinates(montage) * ((-1, 1, 1) if is_mirrored else 1)
    distances = np.linalg.norm(points[:, None] - coordinates(standard_montage(_LANDMARKS)), axis=-1)
    nearness = np.exp(-((distances / _LANDMARK_METRES) ** 2))
    columns = np.column_stack([points / _HEAD_METRES, 2 * nearness, np.isnan(points[:, 0])])
    return np.nan_to_num(columns).astype(np.float32)


def coordinates(montage: Montage) -> np.ndarray:
    return np.array([position or (np.nan,) * 3 for position in montage.positions])


def separations(first: Montage, second: Montage) -> np.ndarray:
    """Metres. A channel without a position is a head's width from every other."""
    distances = np.linalg.norm(coordinates(first)[:, None] - coordinates(second), axis=-1)
    return np.nan_to_num(distances, nan=2 * _HEAD_METRES)


def _derivations(montage: Montage, device: torch.device) -> Tensor:
    return torch.from_numpy(_derivation_weights(montage)).to(device)


@lru_cache(maxsize=64)
def _derivation_weights(montage: Montage) -> np.ndarray:
    """`(2 * n_channels, n_channels)`: under the average reference, then less their neighbours."""
    names, identity = montage.ch_names, np.eye(len(montage.ch_names))
    is_common = can_be_averaged(names)
    # At a fixed scale, so that a dense cap gives what a sparse one does.
    near = np.exp(-((separations(montage, montage) / _NEIGHBOURHOOD_METRES) ** 2)) * (1 - identity)
    near /= near.sum(1, keepdims=True).clip(min=1e-300)
    return np.vstack([identity - is_common / len(names), identity - near]).astype(np.float32)


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # a cached tensor is used in training too
def _filter_bank(band: Limits, device: torch.device) -> tuple[Tensor, Tensor]:
    """A patch's Fourier terms at 2, 4, ... Hz, and the weights from their squares to each band."""
    hertz = torch.arange(1, TOP_HERTZ + 1, device=device).repeat(2)
    masks = torch.stack([(low <= hertz) & (hertz < high) for low, high in _BANDS], 1).float()
    is_used = (hertz % 2 == 0) & (band[0] <= hertz) & (hertz <= band[1])
    masks = masks[is_used]
    return fourier_basis(PATCH, device)[:, is_used], masks / masks.sum(0).clamp(min=1)


def patch_cosines(signal: Tensor, n_terms: int) -> Tensor:
    patches = F.pad(signal, (0, PIECE - signal.shape[-1])).unflatten(-1, (N_PATCHES, PATCH))
    return patches @ cosine_basis(PATCH, n_terms, signal.device)
