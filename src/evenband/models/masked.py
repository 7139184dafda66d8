"""What encoders that are pretrained on masked patches have in common."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import functional as F

from evenband.data.batches import SubBatch
from evenband.data.windows import Montage
from evenband.errors import EvenbandError
from evenband.models.encoder import Contract, Encoder
from evenband.models.spectra import n_samples
from evenband.settings import Settings


class PretrainedSettings(Settings):
    """The part of an encoder's settings that pretraining fills in from its data."""

    window: float = Field(0.0, ge=0)
    band: tuple[float, float] | None = None
    channels: Montage = Montage((), ())


class MaskedSettings(PretrainedSettings):
    width: int = Field(gt=0)
    layers: int = Field(gt=0)
    layer: int | None = Field(None, gt=0)  # where features are read; by default at 75% of the depth
    patch: float = Field(1.0, ge=0.01)  # seconds
    scale: float = Field(20.0, gt=0)  # microvolts per input unit

    @property
    def most_patches(self) -> int | None:
        """In a pretraining window, if there is a limit."""
        return None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.layer and self.layer > self.layers:
            raise ValueError(f"`layer` is {self.layer}, but there are only {self.layers} layers")
        if n_samples(self.window) % n_samples(self.patch):
            raise ValueError(
                f"a window of {self.window:g} s is not a whole number of {self.patch:g} s patches; "
                "change `window` or `patch`"
            )
        return self


class MaskedEncoder(Encoder):
    settings: MaskedSettings

    def __init__(self, settings: MaskedSettings) -> None:
        super().__init__(settings)
        self.depth = settings.layers
        self.patch = n_samples(settings.patch)
        self.contract = Contract(scale=settings.scale, band=settings.band, window=settings.window)

    @abstractmethod
    def encode_masked(self, batch: Sequence[SubBatch[Tensor]], masks: Sequence[Tensor]) -> Tensor:
        """The last layer's tokens, packed as `(n_tokens, width)`.

        Each group's mask is `(n_windows, n_channels, n_patches)`, true where a patch is hidden.
        """

    def note_trained(self, montage: Montage) -> None:
        """Learn that these channels are in a step of pretraining, on whichever process."""

    @property
    def layer(self) -> int:
        return self.settings.layer or max(1, round(0.75 * self.depth))

    def at_layer(self, layer: int) -> Self:
        if not 1 <= layer <= self.depth:
            raise EvenbandError(f"There is no layer {layer}. Choose one from 1 to {self.depth}.")
        view = copy.copy(self)
        view.settings = self.settings.model_copy(update={"layer": layer})
        return view

    def patches(self, signal: Tensor, length: int) -> Tensor:
        """`(..., n_patches, length)` in input units; a partial last patch is padded with zeros."""
        if shortfall := -signal.shape[-1] % length:
            signal = F.pad(signal, (0, shortfall))
        return (signal / self.settings.scale).unflatten(-1, (-1, length))
