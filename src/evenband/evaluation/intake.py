"""The windows that something was fitted on, and making new ones like them."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError
from evenband.models.channels import missing, neighbour_weights, restricted, union
from evenband.settings import Settings
from evenband.text import listed

_MOST_MISSING = 0.5
_MOST_MISSING_FROM_AVERAGE = 0.25  # there, a missing channel changes all the others


class InputSpec(Settings):
    channels: Montage
    caps: tuple[tuple[str, ...], ...] = Field(min_length=1)
    """Each set of channels that occurred, the commonest first."""
    task: dict[str, Any] = Field(default_factory=dict)
    """The task keys that made the windows, without those that describe particular files."""
    bandwidth: float = 0.0
    """The highest frequency that all windows had, in Hz."""

    @classmethod
    def of(cls, windows: Windows, task: Mapping[str, Any]) -> Self:
        montages = [windows.montages[i] for i in windows.table["montage"].value_counts().index]
        return cls(
            channels=union(montages),
            caps=tuple(dict.fromkeys(montage.ch_names for montage in montages)),
            task=dict(task),
            bandwidth=windows.table["bandwidth"].min(),
        )

    @property
    def usual(self) -> tuple[str, ...]:
        return self.caps[0]

    @property
    def is_averaged(self) -> bool:
        return self.task.get("reference") == "average"

    def refusal(self, ch_names: Sequence[str]) -> str | None:
        """Why these channels will not do, as the end of a sentence; None if they will."""
        absent = missing(self.usual, ch_names)
        most = _MOST_MISSING_FROM_AVERAGE if self.is_averaged else _MOST_MISSING
        if len(absent) <= most * len(self.usual) or self._was_fitted(ch_names):
            return None
        why = ", too many for its average reference" if self.is_averaged else ""
        return (
            f"lacks {len(absent)} of the model's {len(self.usual)} channels{why}: "
            f"{listed(absent, 64)}. Map its names with `rename`, or fit again on the channels "
            "that it has with `pick`."
        )

    def check(self, ch_names: Sequence[str], source: str) -> None:
        if refusal := self.refusal(ch_names):
            raise EvenbandError(f"{source} {refusal}")

    def take(self, signal: Tensor, montage: Montage) -> tuple[Tensor, Montage]:
        """The known channels alone, at their fitted positions and under the fitted reference.

        Any other channel would change what these attend to, and their average.
        """
        places = dict(zip(self.channels.ch_names, self.channels.positions, strict=True))
        rows = [row for row, name in enumerate(montage.ch_names) if name in places]
        if len(rows) < len(montage.ch_names):
            signal = signal[:, rows]
        names = tuple(montage.ch_names[row] for row in rows)
        montage = Montage(names, tuple(places[name] for name in names))
        if self.is_averaged:
            shares = torch.from_numpy(self._shares_of_average(montage)).to(signal)
            signal = signal - (signal * shares[:, None]).sum(1, keepdim=True)
        return signal, montage

    def _was_fitted(self, ch_names: Sequence[str]) -> bool:
        known = set(ch_names).intersection(self.channels.ch_names)
        return any(known == set(cap) for cap in self.caps)

    def _shares_of_average(self, montage: Montage) -> np.ndarray:
        """They sum to 1, so any earlier reference cancels. Neighbours stand in for a lost site."""
        cap = montage.ch_names if self._was_fitted(montage.ch_names) else self.usual
        averaged = restricted(self.channels, [name in cap for name in self.channels.ch_names])
        return neighbour_weights(averaged, montage).mean(0)
