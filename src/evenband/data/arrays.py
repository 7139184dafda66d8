"""Windows as one array in memory, for use with other libraries."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenband.data.windows import Tally, Windows
from evenband.errors import EvenbandError
from evenband.progress import say
from evenband.text import counted, listed

_WINDOWS_PER_READ = 256


@dataclass(frozen=True, eq=False, repr=False)
class WindowArrays:
    X: np.ndarray
    """`(n_windows, n_channels, n_times)` float32 microvolts; NaN where a channel is absent."""
    y: np.ndarray | None
    """Class names or numbers, or None for unlabelled data."""
    subjects: np.ndarray
    ch_names: list[str]
    sfreq: float
    table: pd.DataFrame
    """A row per window: `recording`, `subject`, `session`, `onset`, `label`."""
    classes: list[str]
    present: np.ndarray
    """`(n_windows, n_channels)`: whether the window's recording has the channel."""
    tally: Tally
    """Windows kept and rejected by class, and the events and recordings that gave none."""

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        return f"<WindowArrays: X {self.X.shape} at {self.sfreq:g} Hz, classes {self.classes}>"


def window_arrays(windows: Windows) -> WindowArrays:
    """Reads the windows that are neither rejected nor copies, and says what is missing."""
    n_rejected = sum(windows.tally["rejected"].values()) or windows.table["rejected"].sum()
    windows = windows[~(windows.table["rejected"] | windows.table["copy"]).to_numpy()]
    if n_rejected:
        say(f"Left out {counted(n_rejected, 'window')} over the `reject` limit.")
    for reason, count in windows.tally["events_without_window"].items():
        say(f"{counted(count, 'event')} gave no window: {reason}.")
    if not len(windows):
        raise EvenbandError("Every window is over the `reject` limit. Check `unit`, or raise it.")

    ch_names = windows.ch_names
    X = _allocate((len(windows), len(ch_names), windows.n_times))
    present = np.zeros(X.shape[:2], bool)
    for rows, montage, values in windows.chunks(_WINDOWS_PER_READ):
        places = np.ix_(rows, pd.Index(ch_names).get_indexer(montage.ch_names))
        X[places], present[places] = values, True
    X[~present] = np.nan
    table = windows.table[["recording", "subject", "session", "onset", "label"]]
    if not present.all():
        lacking = table["recording"][~present.all(axis=1)].unique()
        say(
            f"X holds NaN for {listed(np.array(ch_names)[~present.all(axis=0)])} in "
            f"{counted(len(lacking), 'recording')} without them ({listed(lacking, 3)}). "
            "X[:, present.all(axis=0)] has the channels that all share."
        )
    is_known = table["label"].notna().any()
    return WindowArrays(
        X=X,
        y=table["label"].to_numpy(str if windows.classes else float, copy=True)
        if is_known
        else None,
        subjects=table["subject"].to_numpy(copy=True),
        ch_names=ch_names,
        sfreq=windows.sfreq,
        table=table,
        classes=windows.classes,
        present=present,
        tally=windows.tally,
    )


def _allocate(shape: tuple[int, int, int]) -> np.ndarray:
    try:
        return np.empty(shape, np.float32)
    except MemoryError:
        raise EvenbandError(
            f"{shape[0]:,} windows need {4e-9 * np.prod(shape, dtype=float):,.0f} GB, more than "
            "there is memory. Narrow `pattern` or `pick`, or set a longer `stride`."
        ) from None
