"""Encoders, classical features and checkpoints."""
