"""BrainPro (arXiv 2509.22050): four encoders that retrieve spatial filters by scalp position."""
