"""What a decoder remembers of its training logits, to align to a person without their labels."""

from typing import Self

import numpy as np
import pandas as pd
import scipy

from evenband.data.splits import mostly_one_class
from evenband.settings import Settings

_SUM_TO_ONE = 1e3
_LEAST_SPREAD = 0.5  # of the classes' own, among recordings that are taken to differ in class


class UsualLogits(Settings):
    """Of held-out training windows. Each row of logits sums to 0."""

    by_class: tuple[tuple[float, ...], ...]
    shares: tuple[float, ...]
    label_is_the_persons: bool
    """As a diagnosis is. What sets a person apart is then the signal, and no bias."""

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray, table: pd.DataFrame) -> Self:
        """`table` is that of all training windows."""
        members = np.eye(logits.shape[1])[labels]
        counts = members.sum(0)
        means = members.T @ _relative(logits) / np.maximum(counts, 1)[:, None]
        return cls(
            by_class=means.round(4).tolist(),
            shares=(counts / counts.sum()).round(4).tolist(),
            label_is_the_persons=mostly_one_class(table, "subject"),
        )

    def bias(self, logits: np.ndarray, is_mixed: bool) -> np.ndarray:
        """How far the mean of `logits` is from the usual one.

        Unless they are known to be mixed as in training, it is from the nearest that any mix of
        classes would give.
        """
        mean, by_class, shares = _relative(logits).mean(0), np.array(self.by_class), self.shares
        if not is_mixed:
            design = np.vstack([by_class.T, np.full(len(by_class), _SUM_TO_ONE)])
            shares = scipy.optimize.nnls(design, np.append(mean, _SUM_TO_ONE))[0]
        return mean - shares @ by_class

    def spans_classes(self, logits: np.ndarray, recordings: pd.Series) -> bool:
        """Whether there is a recording for each class, and they differ as classes do."""
        means = pd.DataFrame(_relative(logits)).groupby(recordings.to_numpy()).mean().to_numpy()
        own, usual = (np.linalg.norm(np.std(x, axis=0)) for x in (means, self.by_class))
        return len(means) >= len(self.by_class) and bool(own >= _LEAST_SPREAD * usual)


def _relative(logits: np.ndarray) -> np.ndarray:
    return logits - logits.mean(1, keepdims=True, dtype=float)
