"""What `results.json` says of the signal: what drives a decoder, and the evoked responses."""

from evenband.results.record import Interval, Result


class MeanAndError(Result):
    """A mean over people, and its standard error."""

    mean: list[float]
    error: list[float]


class Explanation(Result):
    """Importances lie between 0 and 1."""

    channels: dict[str, float]
    bands: dict[str, float]
    frequencies: dict[str, float]
    """By Hz, of power alone."""
    time: dict[str, float] | None = None
    """By seconds from the event."""
    maps: dict[str, dict[str, float]]
    """For each band, `channels` within it."""
    spectra: dict[str, MeanAndError]
    """Each class's, at `frequencies` and the most important channel, in dB re 1 µV²/Hz."""

    @property
    def top_channel(self) -> str:
        return max(self.channels, key=self.channels.__getitem__)


class Evoked(Result):
    """A class's average, or the difference of two, in µV."""

    name: str
    waves: dict[str, MeanAndError]
    """At the channels that are shown."""
    maps: dict[str, list[float]]
    """For every channel, its mean within each of `Erp.spans`."""


class Peak(Result):
    channel: str
    time: float
    microvolts: float


class Difference(Evoked):
    peak: Peak


class Cluster(Result):
    """A run of times at which the classes can be told apart."""

    span: Interval
    p_value: float


class OverTime(Result):
    times: list[float]
    balanced_accuracy: MeanAndError
    clusters: list[Cluster]
    """Those with p ≤ 0.05, corrected for all the times."""
    n_permutations: int
    permuted: str
    n_windows: int


class Erp(Result):
    times: list[float]
    spans: list[Interval]
    over: str
    """The unit that means and errors are over."""
    averages: list[Evoked]
    differences: list[Difference]
    decoding: OverTime | None = None
    """None where a stored decoder is scored on a cohort that is too small for folds."""
