"""Task files, corpora, windows, splits and batches."""
