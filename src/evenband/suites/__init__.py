"""Benchmark suites: their format, their cells and what is concluded from them."""
