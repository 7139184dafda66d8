"""What every encoder offers, be it a transformer, an outside model or a classical feature."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from evenband.data.windows import Montage, Windows
from evenband.errors import EvenbandError
from evenband.models.channels import Positions, montage_of
from evenband.models.checksums import weights_digest
from evenband.models.kinds import Configured
from evenband.models.pooling import Pooling, View, pool
from evenband.recordings.recording import SFREQ
from evenband.settings import KeyValues, Settings
from evenband.storage import digest


class Contract(Settings):
    """What the network itself sees. Callers always hand over microvolts at 200 Hz."""

    sfreq: float = SFREQ
    scale: float | None = 1.0  # microvolts per input unit; None if it depends on the signal
    band: tuple[float, float] | None = None  # the pass band of its training data, in Hz
    channels: tuple[str, ...] | None = None  # those it knows; None if it takes any
    window: float | None = None  # the seconds that it encodes in one piece


class TokenLayout(NamedTuple):
    """What each of an encoder's tokens covers. They form a grid of channels by patches of time.

    Parameters
    ----------
    per_channel : bool
        Whether the grid has a row for each channel. Otherwise it has one row for all.
    patch : int, optional
        The samples at 200 Hz under one token. Default: the whole window.

    Examples
    --------
    >>> layout = evenband.TokenLayout(per_channel=True, patch=200)  # one second of one channel
    """

    per_channel: bool
    patch: int | None = None


class Encoder(Configured, ABC):
    """Maps `(batch, n_channels, n_times)` microvolts at 200 Hz to `(batch, n_tokens, width)`.

    To pretrain your own network, subclass it, write `encode`, and set `layout`. Then give it
    to `pretrain`. For a trained network, use `Wrapped`.

    Parameters
    ----------
    settings : Settings
        An instance of the class's `settings_type`. It must be enough to build the network again,
        since a checkpoint holds only these settings and the weights.

    Examples
    --------
    >>> class Filters(evenband.Encoder):
    ...     layout = evenband.TokenLayout(per_channel=True)
    ...
    ...     def __init__(self, settings):
    ...         super().__init__(settings)
    ...         self.filters = torch.nn.Conv1d(1, 4, 20, 10)
    ...
    ...     def encode(self, signal, montage):
    ...         power = self.filters(signal.flatten(0, 1)[:, None]).square().mean(-1).log()
    ...         return power.unflatten(0, signal.shape[:2])[:, :, None]
    >>> tokens = Filters(evenband.Settings())(torch.randn(8, 2, 400), ["C3", "C4"])
    """

    layout: TokenLayout = TokenLayout(per_channel=False)
    contract: Contract = Contract()
    depth: int = 0
    """How many layers `at_layer` can choose from."""
    parts: Mapping[str, slice] = {}
    """Named runs of a token's features that hold different things."""
    trained_on: Sequence[KeyValues] = ()
    """Hashes of its pretraining data, from its checkpoint."""
    needs_fit: ClassVar[bool] = False
    """Whether it has no features before `fit`."""
    fits_to_labels: ClassVar[bool] = False
    """Whether `fit` reads labels, so that the features of its own windows flatter it."""
    needs_events: ClassVar[bool] = False
    """Whether it describes a response that is locked to the start of the window."""
    needs_cpu: ClassVar[bool] = False
    """Whether it runs on the CPU in full precision, whatever device is chosen."""
    supervised: ClassVar[bool] = False
    """Whether it starts untrained and learns from labels, and so is trained in either mode."""
    downstream_keys: ClassVar[frozenset[str]] = frozenset()
    """The settings that say how it is used, and so can change after pretraining."""
    finetuning: ClassVar[KeyValues] = {}
    """Fine-tuning settings that suit it better than the general defaults."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        """The token grid, `(batch, n_rows, n_columns, width)`."""

    def forward(
        self,
        signal: Tensor,
        ch_names: Sequence[str] | None = None,
        channel_positions: Positions | None = None,
    ) -> Tensor:
        """Encode channels that are known by name, by position (metres, head frame) or by both."""
        return self.encode(signal, montage_of(signal, ch_names, channel_positions)).flatten(1, 2)

    def up_to(self, grid: Tensor, hertz: float) -> Tensor | None:
        """`grid` with NaN for what describes higher frequencies; None if it cannot tell which."""
        return None

    def views(self, poolings: Sequence[Pooling]) -> list[View]:
        """The ways in which a probe should read it."""
        return [View(pooling) for pooling in poolings]

    def pooled(
        self, grid: Tensor, views: Sequence[View], montage: Montage, slots: Sequence[str]
    ) -> Tensor:
        """`(batch, n_features)`: the views of `encode`'s grid, end to end."""
        rows = montage.ch_names if self.layout.per_channel else None
        features = [
            pool((grid[..., self.parts[part]] if part else grid).float(), pooling, rows, slots)
            for pooling, part in views
        ]
        return features[0] if len(features) == 1 else torch.cat(features, 1)

    def identity(self) -> str:
        """Equal for two encoders that give the same tokens."""
        return digest([self.description(), self.code, weights_digest(self.state_dict())])

    def fit(self, train: Windows) -> Self:
        """A copy adapted to the training windows."""
        return self

    def for_task(self, process: str | None, settings: KeyValues) -> Self:
        """This encoder as a task of that `process` uses it. `settings` is the `[encoder]` table."""
        return self

    def for_finetuning(self) -> Self:
        """A copy whose weights may be changed."""
        return copy.deepcopy(self)

    def at_layer(self, layer: int) -> Self:
        """An encoder with the same weights that is read after `layer`, counted from 1."""
        raise EvenbandError(f"A {self.kind} encoder has no layers to choose from. Remove `layer`.")

    def remarks(self, montage: Montage) -> list[str]:
        """What a user should know about how these channels are treated."""
        return []

    @property
    def is_trainable(self) -> bool:
        return next(self.parameters(), None) is not None
