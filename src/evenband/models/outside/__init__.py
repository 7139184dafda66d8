"""Adapters for braindecode's networks. braindecode is imported only when one is built."""

from evenband.models.outside.adapter import Adapter
from evenband.models.outside.fixed_montage import Bendr, Biot
from evenband.models.outside.named import CBraMod, Eegpt, Labram
from evenband.models.outside.placed import Luna, Reve
from evenband.models.outside.supervised import EegConformer, EegNet

ADAPTERS: list[type[Adapter]] = [
    CBraMod,
    Labram,
    Biot,
    Eegpt,
    Bendr,
    Luna,
    Reve,
    EegNet,
    EegConformer,
]
