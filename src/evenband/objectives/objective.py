"""What the step loop needs of anything that it trains."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from torch import Tensor

from evenband.data.batches import SubBatch
from evenband.models.encoder import Encoder
from evenband.models.kinds import Configured
from evenband.settings import KeyValues, Settings

Batch = Sequence[SubBatch[Tensor]]


class Objective(Configured, ABC):
    """A pretraining task. It owns its encoder, its heads and its statistics.

    For a loss of your own, subclass it and write `loss`. A batch is a list of groups of windows.
    Each group has a `signal` and the `montage` that its windows share.

    Parameters
    ----------
    encoder : Encoder
        The network to train.
    settings : Settings
        An instance of the class's `settings_type`.

    Examples
    --------
    >>> class Steady(evenband.Objective):
    ...     def loss(self, batch, progress, whole=None):
    ...         grids = [self.encoder.encode(group.signal, group.montage) for group in batch]
    ...         return {"loss": sum(grid.diff(dim=2).square().mean() for grid in grids)}
    >>> evenband.pretrain("recordings", objective=Steady, out="steady")
    """

    encoder: Encoder
    n_epochs: float | None = None
    """The length of the run, unless it is given in steps."""
    uses_every_parameter: ClassVar[bool] = False
    """Whether every batch gives every weight a gradient, as sharding needs."""

    uses_labels: ClassVar[bool] = False
    """Whether it is given each task's labelled windows, with `labels` and `people`."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__()
        self.encoder = encoder
        self.settings = settings

    def setup(self, train: Iterable[Batch]) -> None:
        """Measure what the loss needs to know of the training data."""

    @abstractmethod
    def loss(self, batch: Batch, progress: float, whole: Batch | None = None) -> dict[str, Tensor]:
        """`loss`, which is minimised, and its named parts. `progress` runs from 0 to 1.

        If `batch` is only a part of its step's batch, `whole` has all that step's groups, with no
        samples. The values are then this part's shares: summed over the parts, they are those of
        the undivided batch. Names, and any change to a buffer, must follow from `whole` alone.
        """

    def example(self, batch: Batch) -> KeyValues | None:
        """One window's target beside its prediction, with the keys of `PretrainingExample`."""
        return None
