"""What is to be predicted: one of some classes, or a number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

_NEGATIVE = re.compile(
    r"(?:.*[ _-])?(?:controls?|healthy)(?:[ _-].*)?|(?:no|non|not|without)[ _-].*|non\w{4,}"
    r"|hcs?|ctr?l|con|cn|nc|td|norm|normal|typical|well|no|none|false|neg|negative|0"
    r"|rest|baseline|background|standard|placebo|sham",
    re.I,
)
_POSITIVE = re.compile(r"(?:.*[ _-])?(?:patients?|cases?)|yes|true|pos|positive|target", re.I)


def holds_numbers(labels: pd.Series | np.ndarray) -> bool:
    """In every table and array of labels, a number is a float and a class never is."""
    return labels.dtype.kind == "f"


@dataclass(frozen=True)
class Target:
    """Without classes, it is a number. A decoder then has one output, the number itself."""

    classes: Sequence[str] = ()
    named_positive: str | None = None

    @property
    def is_number(self) -> bool:
        return not self.classes

    @property
    def n_outputs(self) -> int:
        return len(self.classes) or 1

    @property
    def positive(self) -> str | None:
        """Of two classes, by default the one that is not named like a control; else the second."""
        if self.named_positive or len(self.classes) != 2:
            return self.named_positive
        first, second = (
            bool(_POSITIVE.fullmatch(name)) - bool(_NEGATIVE.fullmatch(name))
            for name in self.classes
        )
        return self.classes[0 if first > second else 1]

    @property
    def columns(self) -> list[str]:
        """Of a table of predictions, those that hold each class's probability."""
        return [f"p_{name}" for name in self.classes]

    def codes(self, labels: pd.Series) -> np.ndarray:
        """Each label's place among the classes, or its number."""
        if self.is_number:
            return labels.to_numpy(float, copy=True)
        return pd.Index(self.classes).get_indexer(labels)

    def names(self, codes: np.ndarray) -> np.ndarray:
        return codes if self.is_number else np.asarray(self.classes, object)[codes]

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        """The predicted labels, from a decoder's `(n_windows, n_outputs)`."""
        return outputs[:, 0].astype(float) if self.is_number else self.names(outputs.argmax(1))


def strata(table: pd.DataFrame) -> pd.Series:
    """For each window, a kind that every training set must hold. Numbers are of one kind."""
    return pd.Series("", table.index) if holds_numbers(table["label"]) else table["label"]
