"""What every way of learning from labels is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from evenband.data.splits import Fold, Unit, selection_splits
from evenband.data.windows import Windows
from evenband.decoding.decoder import Decoder
from evenband.decoding.features import Features
from evenband.errors import EvenbandError
from evenband.results.scores import Chosen
from evenband.training.schedule import Schedule

Mode = Literal["probe", "lora", "finetune", "zero-shot"]


@dataclass(frozen=True)
class InnerSplits:
    """How a learner may choose its settings, as rows of the windows that it is given.

    Each array of `held_out` is to be predicted by a fit on the rows of `train` that are not in it.
    """

    table: pd.DataFrame
    fold: Fold
    train: np.ndarray
    held_out: Sequence[np.ndarray]

    @classmethod
    def of(cls, table: pd.DataFrame, fold: Fold) -> Self:
        fold = Fold(fold.unit, fold.train, fold.validation)
        return cls(table, fold, fold.rows(table, "train"), selection_splits(table, fold))

    @property
    def order(self) -> np.ndarray:
        """The held-out rows, end to end."""
        return np.concatenate(self.held_out)

    @property
    def unit(self) -> str:
        """The largest kind of group that is never on both sides."""
        for unit in ("subject", "recording"):
            groups = self.table[unit]
            if groups.notna().all() and not any(
                groups.iloc[held].isin(groups.iloc[rest]).any() for rest, held in self
            ):
                return unit
        return "time"

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((np.setdiff1d(self.train, held), held) for held in self.held_out)

    def single(self) -> Self:
        """One validation group that is never trained on, for a learner too slow to repeat."""
        splits = self.of(self.table, self.fold.with_validation(self.table))
        *_, (train, validation) = splits
        if not len(train):
            raise EvenbandError(
                "No window is left to train on beside those that choose the epoch. Add data, or "
                "use a shorter --window."
            )
        return replace(splits, train=train, held_out=[validation])


class Fitted(NamedTuple):
    decoder: Decoder
    splits: InnerSplits | None
    """Those that it chose by; None if it chose nothing."""
    held_out: np.ndarray
    """The logits of `splits.order`, each from a fit that did not see its row; NaN if unknown."""
    chosen: Chosen
    error: float = 0.0
    """On the held-out rows; comparable between fits of one kind."""
    mode: Mode = "probe"
    schedule: Schedule | None = None


class Learner(ABC):
    """It is never handed a test row."""

    @property
    def takes_any_reference(self) -> bool:
        """False where the reference is a pretrained encoder's, or a user's, to decide."""
        return False

    @property
    def needs_events(self) -> bool:
        """Whether it reads a response that is locked to the start of the window."""
        return False

    @property
    def needs_classes(self) -> bool:
        """Whether it cannot learn a number."""
        return False

    @property
    def takes_raw_numbers(self) -> bool:
        """Any other learner gets numbers standardised, and its heads give them so."""
        return False

    @abstractmethod
    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted: ...

    def parts(self, train: Windows, splits: InnerSplits, features: Features) -> list[Fitted]:
        """What a stack weighs of this learner."""
        return [self.fit(train, splits, features)]


@dataclass(frozen=True)
class BestOf(Learner):
    """The candidate with the least held-out error. Each comes with what sets it apart."""

    candidates: Sequence[tuple[Learner, Mapping[str, int]]]

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        fits = ((each.fit(train, splits, features), traits) for each, traits in self.candidates)
        best, traits = min(fits, key=lambda pair: pair[0].error)
        return best._replace(chosen={**best.chosen, **traits})


@dataclass(frozen=True)
class Centred(Learner):
    """`learner`, on features from which each group's own mean is taken."""

    learner: Learner
    unit: Unit

    @property
    def takes_any_reference(self) -> bool:
        return self.learner.takes_any_reference

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        return self.learner.fit(train, splits, replace(features, centred_by=self.unit))
