"""Filters, resampling and frequency bands."""
