"""What the adapters share: settings, the way from microvolts to a network, and its tokens back."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor
from torch.nn import functional as F

from evenband.data.windows import Montage
from evenband.errors import EvenbandError, validated
from evenband.models.channels import missing
from evenband.models.encoder import Contract, Encoder, TokenLayout
from evenband.models.outside.library import build_network, option_defaults
from evenband.models.outside.weights import Weights, load_all
from evenband.models.resampling import resample
from evenband.recordings.recording import SFREQ
from evenband.settings import KeyValues, Settings
from evenband.text import listed

Scale = PositiveFloat | Literal["zscore", "percentile", "range"]

_EPSILON_MICROVOLTS = 1e-8
_MOST_TOKENS_IN_A_COLUMN = 8
_HOW_TO_GIVE = {
    "sfreq": "sfreq = HZ",
    "channels": 'channels = ["NAME", ...]  # in the order of training',
}


class AdapterSettings(Settings):
    sfreq: float = Field(ge=32, le=2048)
    scale: Scale
    clip: PositiveFloat | None = None  # in the network's units
    band: tuple[float, float] | None = None
    layer: int | None = Field(None, gt=0)  # where features are read; by default after the last
    options: dict[str, Any] = Field(default_factory=dict)  # for braindecode's constructor
    skip: tuple[str, ...] = ()  # how the names of saved tensors that are not needed begin
    # Run as its authors run it, where braindecode differs. `settled` turns this on; a stored
    # description without it was fitted the other way.
    as_published: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.band and not 0 <= self.band[0] < self.band[1]:
            raise ValueError("`band` must go from a low edge up to a high one, in Hz")
        return self


class Adapter(Encoder):
    """One of braindecode's networks, fed as its training fed it."""

    settings_type: ClassVar[type[Settings]] = AdapterSettings
    known: ClassVar[dict[str, Any]]
    """The settings that published weights are known to need."""
    published: ClassVar[str] = ""
    """Where those weights are on the Hugging Face Hub, as `OWNER/NAME[/FILE]`."""
    pretraining_data: ClassVar[tuple[str, ...]] = ()
    """The datasets that they were trained on."""
    heads: ClassVar[tuple[str, ...]] = ()
    """How the names of saved tensors begin that play no part in the features."""
    blocks: ClassVar[str] = ""
    """The path of the network's list of layers."""
    per_channel: ClassVar[bool] = False
    takes: ClassVar[str] = ""
    """The channels that it can use, in words."""
    origin: Sequence[str] = ()
    """What a user should know of where its weights come from."""
    network: Any

    def __init__(self, settings: AdapterSettings) -> None:
        super().__init__(settings)
        self.network = self.build()
        self.depth = len(self.network.get_submodule(self.blocks)) if self.blocks else 0
        self._check_layer(settings.layer)
        self.contract = Contract(
            sfreq=settings.sfreq,
            scale=None if isinstance(settings.scale, str) else settings.scale,
            band=settings.band,
            channels=self.channels(),
            window=self.longest_window(),
        )
        # A column of the grid spans whole samples at 200 Hz, so it may take several tokens.
        span = Fraction(self.stride() * SFREQ / settings.sfreq).limit_denominator(10**6)
        is_regular = span and span.denominator <= _MOST_TOKENS_IN_A_COLUMN
        self._tokens_in_a_column = span.denominator if is_regular else 1
        self.layout = TokenLayout(self.per_channel, span.numerator if is_regular else None)

    @classmethod
    def class_name(cls) -> str:
        return cls.kind.removeprefix("braindecode:")

    @classmethod
    def settled(cls, given: KeyValues, weights: Weights | None = None) -> Any:
        """Settings from what is known, what was saved with `weights`, and what the user gives."""
        name, doubts, values = cls.class_name(), {}, {"as_published": True} | cls.known
        if weights:
            weights = cls.converted(weights)
            values |= cls.implied_by(weights, given)
            saved, usual = weights.config.get("sfreq"), values.get("sfreq")
            if saved and usual and saved != usual and weights.source != cls.published:
                doubts["sfreq"] = f"these weights were saved for {saved} Hz, not its {usual} Hz"
            if values.get("channels", ()) is None:
                doubts["channels"] = "these weights do not name the channels that they take"
        if unsettled := [key for key in doubts if key not in given]:
            raise EvenbandError(
                f"{cls.kind} needs {' and '.join(f'`{key}`' for key in unsettled)}, as "
                f"{' and '.join(doubts[key] for key in unsettled)}. Put what its training used in "
                f"a file, and pass that with --config:\n[encoder.{name}]\n"
                + "\n".join(_HOW_TO_GIVE[key] for key in unsettled)
            )
        settings: Any = validated(cls.settings_type, values | dict(given), f"[encoder.{name}]")
        options = cls.known.get("options", {}) | values.get("options", {}) | settings.options
        return settings.model_copy(update={"options": options})

    @classmethod
    def converted(cls, weights: Weights) -> Weights:
        """In braindecode's layout, if they come in their authors'."""
        return weights

    @classmethod
    def implied_by(cls, weights: Weights, given: KeyValues) -> dict[str, Any]:
        """The settings that a network needs to take `weights`."""
        names = option_defaults(cls.class_name())
        return {"options": {key: value for key, value in weights.config.items() if key in names}}

    def load(self, weights: Weights) -> Self:
        skip = ("final_layer.", *self.heads, *self.settings.skip)
        load_all(self.network, self.converted(weights), skip, self.class_name())
        return self

    def build(self) -> Any:
        return self.new_network()

    def new_network(self, **fixed: Any) -> Any:
        settings = self.settings
        return build_network(self.class_name(), settings.options, sfreq=settings.sfreq, **fixed)

    def channels(self) -> tuple[str, ...] | None:
        return None

    def longest_window(self) -> float | None:
        return None

    def stride(self) -> int:
        """The network's samples from one token to the next; 0 if tokens have no place in time."""
        return 0

    def usable(self, montage: Montage) -> list[int]:
        """The rows that go to the network, in the order that it gets them."""
        return list(range(len(montage.ch_names)))

    def mixed(self, signal: Tensor, montage: Montage) -> Tensor:
        """The network's channels from the usable ones, still in microvolts at 200 Hz."""
        return signal

    def in_units(self, signal: Tensor) -> Tensor:
        """The network's input from its channels, in microvolts at its own rate."""
        return scaled(signal, self.settings.scale, self.settings.clip)

    @abstractmethod
    def tokens(self, signal: Tensor, montage: Montage) -> Tensor:
        """`(batch, n_rows, n_tokens, width)` from the network's own input."""

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        rows = self._usable_or_refused(montage)
        used = _rows_of(montage, rows)
        with torch.autocast(signal.device.type, enabled=False):
            signal = resample(self.mixed(signal[:, rows].float(), used), self.settings.sfreq)
            signal = self.in_units(signal).contiguous()
        with self._up_to_layer():
            grid = self.tokens(signal, used)
        if (size := self._tokens_in_a_column) > 1:
            n_tokens = grid.shape[2]
            filled = [min(token, n_tokens - 1) for token in range(n_tokens + -n_tokens % size)]
            grid = grid[:, :, filled].unflatten(2, (-1, size)).flatten(3)
        if not self.per_channel:
            return grid
        if len(rows) < len(montage.ch_names):  # the mean stands in, and so stays as it is
            grid = torch.cat([grid, grid.mean(1, keepdim=True)], dim=1)
        places = {row: place for place, row in enumerate(rows)}
        return grid[:, [places.get(row, len(rows)) for row in range(len(montage.ch_names))]]

    @property
    def layer(self) -> int | None:
        return self.settings.layer or self.depth or None

    def at_layer(self, layer: int) -> Self:
        self._check_layer(layer)
        view = copy.copy(self)
        view.settings = self.settings.model_copy(update={"layer": layer})
        return view

    def remarks(self, montage: Montage) -> list[str]:
        unused = missing(montage.ch_names, _rows_of(montage, self.usable(montage)).ch_names)
        left_out = f"Left out, as {self.class_name()} takes {self.takes}: {', '.join(unused)}."
        return [*self.origin, left_out] if unused else list(self.origin)

    def __copy__(self) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        """By its settings and tensors, as torch cannot pickle a constrained layer."""
        parts = (type(self), self.settings, self.state_dict(), self.training)
        return _rebuilt, parts, {"origin": self.origin, "trained_on": self.trained_on}

    def _usable_or_refused(self, montage: Montage) -> list[int]:
        if rows := self.usable(montage):
            return rows
        raise EvenbandError(
            f"{self.kind} takes {self.takes}, so it can use none of {listed(montage.ch_names)}. "
            "Name the channels with `rename`, place them with `montage`, or use another model."
        )

    def _check_layer(self, layer: int | None) -> None:
        if layer is not None and not 1 <= layer <= self.depth:
            choice = f"Choose one from 1 to {self.depth}" if self.depth else "Remove `layer`"
            raise EvenbandError(f"{self.kind} has no layer {layer}. {choice}.")

    @contextmanager
    def _up_to_layer(self) -> Iterator[None]:
        if self.settings.layer is None:
            yield
            return
        path, _, name = self.blocks.rpartition(".")
        parent = self.network.get_submodule(path)
        with swapped(parent, **{name: getattr(parent, name)[: self.settings.layer]}):
            yield


def scaled(signal: Tensor, scale: Scale, clip: float | None) -> Tensor:
    """Microvolts in a network's units. Statistics are those of each window."""
    if scale == "zscore":
        signal = signal - signal.mean(-1, keepdim=True)
        signal = signal / (signal.std(-1, correction=0, keepdim=True) + _EPSILON_MICROVOLTS)
    elif scale == "percentile":
        signal = signal / (signal.abs().quantile(0.95, -1, keepdim=True) + _EPSILON_MICROVOLTS)
    elif scale == "range":
        low, high = signal.amin((1, 2), keepdim=True), signal.amax((1, 2), keepdim=True)
        signal = (2 * signal - high - low) / (high - low + _EPSILON_MICROVOLTS)
    else:
        signal = signal / scale
    return signal.clamp(-clip, clip) if clip else signal


def padded(signal: Tensor, patch: int, stride: int = 1) -> Tensor:
    """With zeros at the end, up to one `patch` and a whole number of `stride`s."""
    beyond = signal.shape[-1] - patch
    shortfall = -beyond % stride if beyond >= 0 else -beyond
    return F.pad(signal, (0, shortfall)) if shortfall else signal


@contextmanager
def swapped(module: object, **attributes: Any) -> Iterator[None]:
    """braindecode fixes the channels and the length on building. This sets them for one call."""
    before = {name: getattr(module, name) for name in attributes}
    try:
        for name, value in attributes.items():
            setattr(module, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(module, name, value)


def interpolated(wanted: Sequence[str], montage: Montage) -> list[str]:
    """The remark on those of the `wanted` channels that are not in `montage`, if any."""
    absent = missing(wanted, montage.ch_names)
    return [f"Missing, and interpolated from the others: {', '.join(absent)}."] if absent else []


def _rows_of(montage: Montage, rows: Sequence[int]) -> Montage:
    names, positions = montage.ch_names, montage.positions
    return Montage(tuple(names[row] for row in rows), tuple(positions[row] for row in rows))


def _rebuilt(
    adapter: type[Adapter], settings: Any, state: Mapping[str, Tensor], training: bool
) -> Adapter:
    with torch.random.fork_rng([]):
        encoder = adapter(settings)
    encoder.load_state_dict(state)
    return encoder.train(training)
