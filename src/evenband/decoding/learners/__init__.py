"""The ways to learn a decoder from labelled windows."""
