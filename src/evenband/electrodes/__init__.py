"""Channel names and positions."""
