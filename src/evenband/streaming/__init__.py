"""Decoding a signal while it arrives."""
