"""The frequency audit."""
