"""Every kind of encoder, and how to build one again from its description."""

from collections.abc import Mapping
from typing import Any

from evenband.errors import EvenbandError, validated
from evenband.models.brainpro.encoder import BrainProEncoder
from evenband.models.classical import BandPower, Riemann, Spectrum, Xdawn
from evenband.models.encoder import Encoder
from evenband.models.evenband import EvenbandEncoder
from evenband.models.fame import FameEncoder
from evenband.models.joined import Joined
from evenband.models.mlp import MlpEncoder
from evenband.models.outside import ADAPTERS
from evenband.settings import Settings

_CLASSES: list[type[Encoder]] = [
    EvenbandEncoder,
    FameEncoder,
    MlpEncoder,
    BrainProEncoder,
    BandPower,
    Spectrum,
    Riemann,
    Xdawn,
    Joined,
    *ADAPTERS,
]
ENCODERS = {encoder.kind: encoder for encoder in _CLASSES}
BASELINES = ("bandpower", "spectrum", "riemann", "xdawn")


def settings_of(description: Mapping[str, Any], source: object) -> Settings:
    settings = dict(description)
    kind = settings.pop("kind", None)
    if kind not in ENCODERS:
        raise EvenbandError(f"{source}: `kind` is {kind!r}. Use one of {', '.join(ENCODERS)}.")
    return validated(ENCODERS[kind].settings_type, settings, source)


def build_encoder(description: Mapping[str, Any], source: object = "encoder") -> Encoder:
    """A fresh encoder from `{"kind": ..., **settings}`."""
    settings = settings_of(description, source)
    return ENCODERS[description["kind"]](settings)
