"""`audit.json`. What is given by band is a list over all bands, with None where out of band."""

from evenband.results.record import Interval, Record, Result
from evenband.results.scores import Overlap, Role
from evenband.settings import KeyValues


class Figures[Value](Result):
    loss: list[Value | None] | None
    recovered: list[Value | None] | None
    recovered_mean: Value | None
    b_low: Value | None
    i_freq: Value | None
    s_10: Value | None


class Recovery(Figures[float]):
    """How much of one target can be decoded."""

    ci: Figures[Interval]
    mse: list[float | None]
    leaning: str | None
    verdict: str


class DecodedExample(Result):
    channel: str
    true: list[list[float] | None]
    decoded: list[list[float] | None]


class Recoverability(Result):
    readout: str
    span: float
    n_features: int
    n_examples: dict[str, int]
    waveform: Recovery
    power: Recovery
    example: DecodedExample
    remarks: list[str]

    def of(self, target: str) -> Recovery:
        return getattr(self, target)


class Similarity(Result):
    wasserstein: list[float | None]
    wasserstein_relative: list[float | None] | None
    wasserstein_relative_ci: list[Interval | None] | None


class Findings(Recoverability, Similarity):
    out_of_band: list[float]


class LossCurves(Result):
    steps: list[int]
    relative_loss: dict[str, list[float | None]]


class PretrainingExample(Result):
    """`example.json`: one window's target beside its prediction, as `(n_bands, n_frames)`."""

    channel: str
    unit: str
    seconds: float
    bands: list[str]
    masked: list[bool]
    true: list[list[float]]
    predicted: list[list[float]]


class PretrainingSummary(Result):
    hours: float
    steps: int
    curves: LossCurves | None
    example: PretrainingExample | None


class Entry(Findings):
    model: str
    name: str
    """The model's, with the values of `swept`."""
    role: Role
    seed: int
    layer: int | None
    step: int | None
    swept: list[str]
    """Which of `layer` and `step` set it apart from the model's other entries."""
    overlap: Overlap
    parameters: int
    pretraining: PretrainingSummary | None

    def name_without(self, *keys: str) -> str:
        shown = (f"{key} {getattr(self, key)}" for key in self.swept if key not in keys)
        return ", ".join([self.model, *shown])


class SampleSummary(Result):
    window: float
    n_windows: dict[str, int]
    unit: str
    held_out: list[str]
    ci_over: str
    n_clusters: int
    passband: Interval
    remarks: list[str]


class Audit(Record):
    encoders: list[Entry]
    bands: list[float]
    sample: SampleSummary
    settings: KeyValues
    models: KeyValues
