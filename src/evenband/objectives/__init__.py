"""Pretraining objectives: target, head and loss."""
