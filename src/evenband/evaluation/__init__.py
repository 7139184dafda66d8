"""Probes, metrics and decoders."""
