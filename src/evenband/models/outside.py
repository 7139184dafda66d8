"""Adapters for encoders that were not made with evenband."""

from evenband.models.encoder import Encoder

ADAPTERS: list[type[Encoder]] = []
