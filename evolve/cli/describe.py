"""`evolve describe`."""
