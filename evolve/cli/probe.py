"""`evolve probe`."""
