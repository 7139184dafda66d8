"""The windows that something was fitted on, and making new ones like them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, field_serializer
from torch import Tensor

from evenband.data.task import Task
from evenband.data.windows import Montage, Windows
from evenband.decoding.familiar import Familiar
from evenband.decoding.ocular import Ocular
from evenband.dsp.bands import Band
from evenband.dsp.trailing import lookahead_shapes
from evenband.errors import EvenbandError
from evenband.models.channels import can_be_averaged, missing, neighbour_weights, restricted, union
from evenband.models.spectra import band_pass
from evenband.recordings.recording import SFREQ
from evenband.settings import KeyValues, Settings
from evenband.text import listed

TRANSITION_HERTZ = 1.0
_NOTICEABLY_NARROWER = 0.9
_MOST_MISSING = 0.5
_MOST_MISSING_FROM_AVERAGE = 0.25  # there, a missing channel changes all the others


class _Plan(NamedTuple):
    """What is done to the windows of one montage."""

    rows: list[int]  # those that are kept
    montage: Montage
    shares: np.ndarray | None  # of the reference
    eyes: tuple[np.ndarray, np.ndarray] | None


class InputSpec(Settings):
    channels: Montage
    caps: tuple[tuple[str, ...], ...] = Field(min_length=1)
    """Each set of channels that occurred, the commonest first."""
    task: Task = Task()
    """The task keys that made the windows, without those that describe particular files."""
    bandwidth: float = 0.0
    """The highest frequency that all windows had, in Hz."""
    passband: Band | None = None
    """Nothing outside it is taken. A filter leaves a residue, which a logarithm brings back."""
    averages: bool = False
    """Whether it takes the average reference although its task names none."""
    masks: bool = False
    """Whether flat channels, and frequencies that a recording lacks, count as missing."""
    familiar: Familiar | None = None
    baseline: tuple[int, int] | None = None
    """Each channel loses its mean over the samples `start:stop`."""
    ocular: Ocular | None = None

    @field_serializer("task")
    def _only_what_was_given(self, task: Task) -> KeyValues:
        return task.given()

    @classmethod
    def of(
        cls, windows: Windows, task: Task, any_reference: bool = False, top: float | None = None
    ) -> Self:
        """With `any_reference`, a common one is to make no difference. `top` narrows the band."""
        montages, (low, high) = windows.present_montages, task.band
        names, default = montages[0].ch_names, Task().band
        passband = Band(
            max(low - TRANSITION_HERTZ, 0) if low > default[0] else 0,
            min(high + TRANSITION_HERTZ if high != default[1] else SFREQ, top or SFREQ),
        )
        spec = cls(
            channels=union(montages),
            caps=tuple(dict.fromkeys(montage.ch_names for montage in montages)),
            task=task,
            bandwidth=min(windows.table["bandwidth"].min(), passband.high),
            passband=None if passband == (0, SFREQ) else passband,
            averages=any_reference and can_be_averaged(names) and task.reference is None,
            masks=True,
        )
        return spec.model_copy(
            update={
                "ocular": task.ocular and Ocular.of(spec.taken(windows), task.ocular),
                "baseline": task.baseline_samples(task.offset, windows.n_times),
            }
        )

    @property
    def usual(self) -> tuple[str, ...]:
        return self.caps[0]

    @property
    def is_averaged(self) -> bool:
        return self.averages or self.task.reference == "average"

    @property
    def is_causal(self) -> bool:
        """Whether it takes out of each window what the high-pass brought in from after it."""
        return self.task.lookahead is False and self.task.band[0] > 0

    def refusal(self, ch_names: Sequence[str]) -> str | None:
        """Why these channels will not do, as the end of a sentence; None if they will."""
        absent = missing(self.usual, ch_names)
        is_strict = self.task.reference == "average"
        most = _MOST_MISSING_FROM_AVERAGE if is_strict else _MOST_MISSING
        if len(absent) <= most * len(self.usual) or self._was_fitted(ch_names):
            return None
        why = ", too many for its average reference" if is_strict else ""
        return (
            f"lacks {len(absent)} of the model's {len(self.usual)} channels{why}: "
            f"{listed(absent, 64)}. Map its names with `rename`, or fit again on the channels "
            "that it has with `pick`."
        )

    def check(self, ch_names: Sequence[str], source: str) -> None:
        if refusal := self.refusal(ch_names):
            raise EvenbandError(f"{source} {refusal}")

    @property
    def key(self) -> Hashable:
        """Equal for two that `take` the same signal."""
        average = self.is_averaged and (self.usual, frozenset(self.caps))
        return self.channels, self.passband, average, self.baseline, self.ocular, self.is_causal

    def lacks(self, bandwidth: Any) -> Any:
        """Whether a recording of that bandwidth lacks frequencies that were fitted on."""
        return bandwidth < _NOTICEABLY_NARROWER * self.bandwidth

    def take(self, signal: Tensor, montage: Montage) -> tuple[Tensor, Montage]:
        """The known channels alone, at their fitted positions, and preprocessed as in training.

        Any other channel would change what these attend to, and their average.
        """
        plan = self._plan(montage)
        return self._changed(signal, plan), plan.montage

    def taken(self, windows: Windows) -> Windows:
        """`windows` as `take` makes them. Reads nothing."""
        plans = [self._plan(montage) for montage in windows.montages]
        signals = windows.places[:, 0].tolist()
        number_of = dict(zip(signals, windows.table["montage"].tolist(), strict=True))

        def read(signal: int, start: int, n_times: int) -> np.ndarray:
            plan = plans[number_of[signal]]
            steps = self.passband, self.baseline, self.ocular, self.is_causal
            is_plain = plan.shares is None and not any(steps)
            values = windows.reader(signal, start, n_times)
            if is_plain and len(plan.rows) == len(values):
                return values
            return self._changed(torch.tensor(values[None]), plan)[0].numpy()

        return replace(windows, montages=[plan.montage for plan in plans], reader=read)

    def levelled(self, signal: Tensor) -> Tensor:
        """Without look-ahead and baseline. A piece of a window is left as it is."""
        if signal.shape[-1] < self.task.n_times:
            return signal
        if self.is_causal:
            # With a constant among the shapes, levelling twice is as levelling once.
            found = lookahead_shapes(
                self.task.band[0], SFREQ, signal.shape[-1], bool(self.baseline)
            )
            shapes = torch.from_numpy(found).to(signal)
            with torch.autocast(signal.device.type, enabled=False):
                signal = signal - signal @ shapes @ shapes.T
        if self.baseline is None:
            return signal
        return signal - signal[..., slice(*self.baseline)].mean(-1, keepdim=True)

    def _changed(self, signal: Tensor, plan: _Plan) -> Tensor:
        rows, _, shares, eyes = plan
        if len(rows) < signal.shape[1]:
            signal = signal[:, rows] if rows else torch.zeros_like(signal[:, :1])
        if shares is not None:
            signal = signal - (signal * torch.from_numpy(shares).to(signal)).sum(1, keepdim=True)
        if eyes and eyes[0].size:
            patterns, filters = (torch.from_numpy(part).to(signal) for part in eyes)
            with torch.autocast(signal.device.type, enabled=False):
                signal = signal - patterns @ (filters @ signal)
        if self.passband:
            signal = band_pass(signal, (self.passband,))[:, :, 0]
        return self.levelled(signal)

    def _plan(self, montage: Montage) -> _Plan:
        places = dict(zip(self.channels.ch_names, self.channels.positions, strict=True))
        rows = [row for row, name in enumerate(montage.ch_names) if name in places]
        names = tuple(montage.ch_names[row] for row in rows) or self.usual[:1]
        taken = Montage(names, tuple(places[name] for name in names))
        shares = self._shares_of_average(taken)[:, None] if self.is_averaged else None
        return _Plan(rows, taken, shares, self.ocular.on(taken) if self.ocular else None)

    def _was_fitted(self, ch_names: Sequence[str]) -> bool:
        known = set(ch_names).intersection(self.channels.ch_names)
        return any(known == set(cap) for cap in self.caps)

    def _shares_of_average(self, montage: Montage) -> np.ndarray:
        """They sum to 1, so any earlier reference cancels. Neighbours stand in for a lost site."""
        cap = montage.ch_names if self._was_fitted(montage.ch_names) else self.usual
        averaged = restricted(self.channels, [name in cap for name in self.channels.ch_names])
        return neighbour_weights(averaged, montage).mean(0)
