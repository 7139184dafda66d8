"""Every kind of encoder, and how to build one again from its description."""

from evenband.models.brainpro.encoder import BrainProEncoder
from evenband.models.classical import BandPower, Riemann, Spectrum, Xdawn
from evenband.models.encoder import Encoder
from evenband.models.evenband import EvenbandEncoder
from evenband.models.fame import FameEncoder
from evenband.models.kinds import class_of, settings_of
from evenband.models.mlp import MlpEncoder
from evenband.models.outside import ADAPTERS
from evenband.settings import Table

_NETWORKS: list[type[Encoder]] = [EvenbandEncoder, FameEncoder, MlpEncoder, BrainProEncoder]
_FEATURE_SETS: list[type[Encoder]] = [BandPower, Spectrum, Riemann, Xdawn]

FEATURE_SETS = {encoder.kind: encoder for encoder in _FEATURE_SETS}
"""Each is a MODEL of that name, and takes its settings from `[encoder.NAME]`."""
ENCODERS = {encoder.kind: encoder for encoder in (*_NETWORKS, *_FEATURE_SETS, *ADAPTERS)}


def encoder_class(description: Table, source: object) -> type[Encoder]:
    return class_of(Encoder, description, source, ENCODERS)


def build_encoder(description: Table, source: object = "encoder") -> Encoder:
    """A fresh encoder from `{"kind": ..., **settings}`."""
    cls = encoder_class(description, source)
    return cls(settings_of(cls, description, source))
