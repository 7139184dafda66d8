"""Readers, units, quality and the simulator."""
