"""EEG-PRIME, after its abstract."""
