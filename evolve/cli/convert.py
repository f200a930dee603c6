"""`evolve convert`."""
