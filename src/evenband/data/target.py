"""What is to be predicted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Target:
    classes: Sequence[str]

    @property
    def columns(self) -> list[str]:
        """Of a table of predictions, those that hold each class's probability."""
        return [f"p_{name}" for name in self.classes]

    def codes(self, labels: pd.Series) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(labels)

    def names(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self.classes, object)[codes]
