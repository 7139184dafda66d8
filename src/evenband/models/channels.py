"""Matching the channels that a recording has to those that a model knows."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from evenband.data.windows import Montage, Windows
from evenband.electrodes import canonical_names, montage_positions, standard_position
from evenband.electrodes.names import electrodes_in
from evenband.errors import EvenbandError

Positions = Tensor | np.ndarray | Sequence[Sequence[float]]

_N_NEIGHBOURS = 4
_FEWEST_TO_AVERAGE = 8  # the average of fewer channels would take much of their signal
_SAME_PLACE_METRES = 1e-4
_HEAD_RADIUS_LIMIT_METRES = 0.3


def montage_of(
    signal: Tensor, ch_names: Sequence[str] | None, positions: Positions | None
) -> Montage:
    """Describe the channels of `signal` from what a caller says of them."""
    if signal.ndim != 3:
        raise EvenbandError(f"Expected (batch, channels, times), not shape {tuple(signal.shape)}.")
    n_channels = signal.shape[1]
    if ch_names is None and positions is None:
        raise EvenbandError("Say which channels these are, with `ch_names` or `channel_positions`.")
    for given in (ch_names, None if positions is None else _one_cap(positions)):
        if given is not None and len(given) != n_channels:
            raise EvenbandError(
                f"The signal has {n_channels} channels, but {len(given)} are described. "
                "Give one name or position for each."
            )
    if ch_names is None:
        named = Montage(tuple(f"#{i + 1}" for i in range(n_channels)), (None,) * n_channels)
    else:
        named = standard_montage(tuple(ch_names))
    if positions is None or None not in named.positions:
        return named
    placed = [
        (float(xyz[0]), float(xyz[1]), float(xyz[2])) if np.isfinite(xyz).all() else standard
        for xyz, standard in zip(_one_cap(positions), named.positions, strict=True)
    ]
    return Montage(named.ch_names, tuple(placed))


def _one_cap(positions: Positions) -> np.ndarray:
    caps = positions.cpu().numpy() if isinstance(positions, Tensor) else np.asarray(positions)
    caps = caps.reshape(-1, *caps.shape[-2:]).astype(float)
    if caps.shape[-1] != 3 or (np.abs(caps) > _HEAD_RADIUS_LIMIT_METRES).any():
        raise EvenbandError(
            "`channel_positions` must be x, y and z in metres, in MNE's head frame."
        )
    if not np.allclose(caps, caps[0], equal_nan=True):
        raise EvenbandError("The windows of a batch must share their channel positions. Split it.")
    return caps[0]


@lru_cache(maxsize=256)
def standard_montage(ch_names: tuple[str, ...]) -> Montage:
    names = canonical_names(list(ch_names))
    return Montage(tuple(names), tuple(standard_position(name) for name in names))


def ten_five() -> Montage:
    """Every site of the 10-05 system."""
    return union([standard_montage(tuple(montage_positions("standard_1005")))])


def union(montages: Sequence[Montage]) -> Montage:
    """Every channel once, sorted by name so that the order in the files does not matter."""
    places: dict[str, tuple[float, float, float] | None] = {}
    for montage in montages:
        for name, position in zip(montage.ch_names, montage.positions, strict=True):
            places[name] = places.get(name) or position
    names = sorted(places)
    return Montage(tuple(names), tuple(places[name] for name in names))


def restricted(montage: Montage, keep: Sequence[bool]) -> Montage:
    rows = np.flatnonzero(keep)
    return Montage(
        tuple(montage.ch_names[row] for row in rows), tuple(montage.positions[row] for row in rows)
    )


def usual_channels(windows: Windows) -> Montage:
    """The channels that at least half of the windows have, or else the most common ones."""
    counts = windows.table["montage"].value_counts()
    every = union([windows.montages[index] for index in counts.index])
    present = sum(
        count * np.isin(every.ch_names, windows.montages[index].ch_names)
        for index, count in counts.items()
    )
    return restricted(every, list(np.asarray(present) >= min(len(windows) / 2, np.max(present))))


@lru_cache(maxsize=1024)
def neighbour_weights(wanted: Montage, known: Montage) -> np.ndarray:
    """`(n_wanted, n_known)` weights that stand in for each wanted channel.

    A known channel stands for itself. Any other takes its nearest known neighbours, weighted by
    inverse squared distance, or all known channels equally if it has no position.
    """
    places = np.array([xyz or (np.nan,) * 3 for xyz in known.positions])
    placed = np.flatnonzero(np.isfinite(places[:, 0]))
    weights = np.zeros((len(wanted.ch_names), len(known.ch_names)), np.float32)
    for row, name, position in zip(weights, wanted.ch_names, wanted.positions, strict=True):
        if name in known.ch_names:
            row[known.ch_names.index(name)] = 1
        elif position is None or not placed.size:
            row[:] = 1
        else:
            distances = np.linalg.norm(places[placed] - position, axis=1)
            nearest = np.argsort(distances, kind="stable")[:_N_NEIGHBOURS]
            row[placed[nearest]] = np.maximum(distances[nearest], _SAME_PLACE_METRES) ** -2
    return weights / weights.sum(1, keepdims=True)


def conform(signal: Tensor, montage: Montage, wanted: Montage) -> Tensor:
    """The wanted channels in their order, a missing one interpolated from its neighbours."""
    with torch.autocast(signal.device.type, enabled=False):
        return torch.from_numpy(neighbour_weights(wanted, montage)).to(signal) @ signal


def can_be_averaged(ch_names: Sequence[str]) -> bool:
    """Whether they are enough, and share a reference. evenband-base was trained under this rule."""
    is_unipolar = all(len(electrodes_in(name)) < 2 for name in ch_names)
    return is_unipolar and len(ch_names) >= _FEWEST_TO_AVERAGE


def missing(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    return [name for name in wanted if name not in present]
