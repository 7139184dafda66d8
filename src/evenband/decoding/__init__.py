"""Decoders: how they are learned from labels, stored and applied."""
