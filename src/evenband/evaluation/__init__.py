"""Cross-validation, and all that is computed from its predictions."""
