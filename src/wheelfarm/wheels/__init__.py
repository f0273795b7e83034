"""Turning a raw wheel into one fit to publish, and proving that it is."""
