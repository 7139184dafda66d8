"""Moving a decoder towards one person, with their labels or without."""
