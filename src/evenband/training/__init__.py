"""Recipes, the step loop, device and precision."""
