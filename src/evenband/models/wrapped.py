"""Any torch module or Python function as an encoder."""

import copy
import hashlib
import os
import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from evenband.data.opening import DataLike, open_corpora
from evenband.data.provenance import provenance
from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError, validated
from evenband.models.channels import conform, missing, standard_montage
from evenband.models.encoder import Contract, Encoder, TokenLayout
from evenband.models.resampling import resample
from evenband.models.spectra import n_samples
from evenband.settings import Settings
from evenband.storage import digest

Takes = Literal["torch", "numpy"]

_WINDOWS_TO_RECOGNISE = 8


def detached[Module: nn.Module](module: Module) -> Module:
    """A copy that can be moved and set to `eval` alone. It shares its tensors' memory."""
    shared: dict[int, object] = {id(b): b.detach() for b in module.buffers()}
    shared |= {id(p): nn.Parameter(p.detach(), p.requires_grad) for p in module.parameters()}
    for part in module.modules():
        # Such as a normalised weight, which torch refuses to copy.
        shared |= {id(t): t.detach() for t in vars(part).values() if isinstance(t, Tensor)}
        if isinstance(part, Wrapped) and not isinstance(part.model, nn.Module):
            shared[id(part.model)] = part.model
    return copy.deepcopy(module, shared)


class WrappedSettings(Settings):
    name: str = Field(min_length=1)
    sfreq: float = Field(ge=1)
    scale: float = Field(gt=0)
    band: tuple[float, float] | None
    channels: tuple[str, ...] | None = Field(min_length=1)
    per_channel: bool
    patch: float | None = Field(ge=0.005)
    takes: Takes | None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.band and not 0 <= self.band[0] < self.band[1]:
            raise ValueError("`band` must be a low edge and a higher one, in Hz")
        if self.channels and self.per_channel:
            raise ValueError(
                "with `per_channel`, tokens follow the data's channels; choose those with `pick`, "
                "not `channels`"
            )
        return self


class Wrapped(Encoder):
    """Your own module or function as a frozen encoder, with the input that it expects.

    Parameters
    ----------
    model : Module or callable
        Maps float32 `(batch, n_channels, n_times)` to `(batch, ..., width)`. It runs without
        autocast.
    sfreq : float
        The sampling rate that it expects, in Hz.
    scale : float
        The microvolts in one unit of its input: 1e6 for volts.
    band : tuple of float, optional
        The pass band of its training data, in Hz. The input is not filtered to it.
    channels : list of str, optional
        The channels that it expects, in order. Missing ones are interpolated. Default: the
        commonest montage of the data.
    per_channel : bool
        Whether it gives tokens for each channel.
    patch : float, optional
        The seconds under one token. The output is read in the order channel, patch, feature.
    name : str, optional
        Its name in the results.
    takes : {"torch", "numpy"}, optional
        What a function takes. Default: a tensor or, if that fails, an array.
    trained_on : str, Path or list, optional
        The data that it was trained on. Give an empty list if none of that has your test people.
        Until it is given, the scores are marked as possibly inflated.

    Examples
    --------
    >>> encoder = evenband.Wrapped(network, sfreq=256, scale=100, trained_on=[])
    >>> evenband.audit("recordings", encoder, out="audit")
    """

    kind = "wrapped"
    settings_type = WrappedSettings
    settings: WrappedSettings

    def __init__(
        self,
        model: Callable[[Any], Any],
        *,
        sfreq: float = 200.0,
        scale: float = 1.0,
        band: tuple[float, float] | None = None,
        channels: Sequence[str] | None = None,
        per_channel: bool = False,
        patch: float | None = None,
        name: str | None = None,
        takes: Takes | None = None,
        trained_on: Sequence[DataLike] | str | os.PathLike[str] | None = None,
    ) -> None:
        if not callable(model) or isinstance(model, type):
            raise EvenbandError(f"{model!r} is no model. Give a function, or a module's instance.")
        name = name or getattr(model, "__name__", type(model).__name__).strip("<>")
        given = {"name": name, "sfreq": sfreq, "scale": scale, "band": band, "takes": takes}
        given |= {"channels": channels, "per_channel": per_channel, "patch": patch}
        super().__init__(validated(WrappedSettings, given, f"Wrapped({name})"))
        self.model, self.name = model, name
        self.contract = Contract(sfreq=sfreq, scale=scale, band=band, channels=channels)
        self.layout = TokenLayout(per_channel, n_samples(patch) if patch else None)
        is_module = isinstance(model, nn.Module)
        self.needs_cpu = not is_module  # type: ignore[misc]  # a closure's tensors cannot be moved
        self._takes: Takes | None = takes or ("torch" if is_module else None)
        self._channels = standard_montage(tuple(channels)) if channels else None
        self._behaviour = uuid.uuid4().hex
        self.is_recorded = trained_on is not None
        datas = [trained_on] if isinstance(trained_on, str | os.PathLike) else trained_on
        corpora = open_corpora(datas) if datas else []
        self.trained_on = [provenance(c, np.ones(len(c.recordings), bool)) for c in corpora]

    def identity(self) -> str:
        """Code cannot be compared, so it is like no other until `for_windows` has seen it work."""
        return digest([super().identity(), self._behaviour])

    def for_windows(self, windows: Windows) -> Self:
        """A view that gives all of `windows` the same features, and is known by its output."""
        view = detached(self).eval()
        if not self.layout.per_channel and not self.settings.channels:
            view._channels = windows.montages[windows.table["montage"].mode()[0]]
        rows = np.unique(np.linspace(0, len(windows) - 1, _WINDOWS_TO_RECOGNISE).astype(int))
        device = next(self.parameters(), torch.empty(0)).device
        seen = hashlib.sha256()
        for _, montage, values in windows[rows].chunks(len(rows)):
            with torch.no_grad():
                grid = view.encode(torch.from_numpy(values).to(device), montage)
            seen.update(grid.cpu().numpy().tobytes())
        view._behaviour = seen.hexdigest()[:24]
        return view

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        if self._channels and self._channels.ch_names != montage.ch_names:
            signal = conform(signal, montage, self._channels)
        with torch.autocast(signal.device.type, enabled=False):
            output = self._call(resample(signal, self.settings.sfreq) / self.settings.scale)
        return self._grid(self._features(output, len(signal)).to(signal.device), signal.shape)

    def remarks(self, montage: Montage) -> list[str]:
        given = self._channels.ch_names if self._channels else montage.ch_names
        changes = {
            "Missing and interpolated from their neighbours": missing(given, montage.ch_names),
            f"Not given to {self.name}": missing(montage.ch_names, given),
        }
        return [f"{change}: {', '.join(names)}." for change, names in changes.items() if names]

    def _call(self, signal: Tensor) -> Any:
        failures: dict[str, Exception] = {}
        choices: Sequence[Takes] = [self._takes] if self._takes else ["torch", "numpy"]
        for takes in choices:
            try:
                with warnings.catch_warnings():
                    if takes != choices[-1]:  # how NumPy's own functions complain of a tensor
                        warnings.filterwarnings("error", "__array", DeprecationWarning)
                    output = self.model(
                        signal.clone() if takes == "torch" else signal.numpy(force=True)
                    )
            except Exception as error:
                failures[takes] = error
            else:
                self._takes = takes
                return output
        causes = "; ".join(f"from {takes}, {error!r}" for takes, error in failures.items())
        raise EvenbandError(
            f"{self.name} failed on float32 of shape {tuple(signal.shape)} ({causes}). Check "
            "`window`, and give its `sfreq` and `channels` to evenband.Wrapped."
        ) from next(iter(failures.values()))

    def _features(self, output: Any, n_windows: int) -> Tensor:
        if isinstance(output, np.ndarray) and output.dtype.kind in "biuf":
            output = torch.from_numpy(output.astype(np.float32))
        if not isinstance(output, Tensor) or output.is_complex():
            found = getattr(output, "dtype", type(output).__name__)
            raise EvenbandError(
                f"{self.name} returned {found}. Return one tensor or array of real features."
            )
        if not output.ndim or len(output) != n_windows or not output.numel():
            raise EvenbandError(
                f"{self.name} returned shape {tuple(output.shape)} for {n_windows} windows. "
                "Return features for each window, along the first axis."
            )
        if not output.isfinite().all():
            raise EvenbandError(
                f"{self.name} returned NaN or infinity. Look for a logarithm of, or a division "
                "by, zero: a channel can be flat, and the audit also feeds it single bands."
            )
        return output.float()

    def _grid(self, features: Tensor, signal_shape: Sequence[int]) -> Tensor:
        n_windows, n_channels, n_times = signal_shape
        per_channel, patch = self.layout
        if not per_channel and not patch:
            width = features.shape[-1] if features.ndim > 1 else 1
            return features.reshape(n_windows, 1, -1, width)
        n_rows = n_channels if per_channel else 1
        counts = sorted({max(1, n_times // patch), -(-n_times // patch)}) if patch else [1]
        shape = tuple(features.shape[1:])
        for n_columns in counts:  # a last, partial patch may be dropped or kept
            n_tokens, leading = n_rows * n_columns, np.cumprod((1, *shape))
            is_flat = shape[:-1] in ((), (n_rows,)) and leading[-1] % n_tokens == 0
            if n_tokens in leading or is_flat:
                return features.reshape(n_windows, n_rows, n_columns, -1)
        raise EvenbandError(
            f"{self.name} returned {shape} for each window, but `per_channel` and `patch` promise "
            f"{n_rows} × {counts[0]} tokens. Return (batch, channels, patches, width), or "
            "correct those two."
        )
