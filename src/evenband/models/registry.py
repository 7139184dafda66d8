"""Every kind of encoder, and how to build one again from its description."""

from evenband.models.brainpro.encoder import BrainProEncoder
from evenband.models.classical import BandPower, Cosines, Spectrum, Waveform, Whitened
from evenband.models.descriptors import Descriptors
from evenband.models.encoder import Encoder
from evenband.models.evenband import EvenbandEncoder
from evenband.models.fame import FameEncoder
from evenband.models.flicker import Correlations
from evenband.models.kinds import class_of, settings_of
from evenband.models.mlp import MlpEncoder
from evenband.models.outside import ADAPTERS
from evenband.models.prime.encoder import PrimeEncoder
from evenband.models.tangent import Lagged, Riemann, Xdawn
from evenband.settings import KeyValues

_NETWORKS: list[type[Encoder]] = [
    EvenbandEncoder,
    FameEncoder,
    MlpEncoder,
    BrainProEncoder,
    PrimeEncoder,
]
_FEATURE_SETS: list[type[Encoder]] = [
    BandPower,
    Spectrum,
    Riemann,
    Xdawn,
    Waveform,
    Whitened,
    Lagged,
]
_OF_LEARNERS: list[type[Encoder]] = [Correlations, Descriptors, Cosines]

FEATURE_SETS = {encoder.kind: encoder for encoder in _FEATURE_SETS}
"""Each is a MODEL of that name, and takes its settings from `[encoder.NAME]`."""
ENCODERS = {
    encoder.kind: encoder for encoder in (*_NETWORKS, *_FEATURE_SETS, *_OF_LEARNERS, *ADAPTERS)
}


def encoder_class(description: KeyValues, source: object) -> type[Encoder]:
    return class_of(Encoder, description, source, ENCODERS)


def build_encoder(description: KeyValues, source: object = "encoder") -> Encoder:
    """A fresh encoder from `{"kind": ..., **settings}`."""
    cls = encoder_class(description, source)
    return cls(settings_of(cls, description, source))
