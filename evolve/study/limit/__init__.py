"""A limit on what a whole study spends: its estimates, each run's share, and a run that keeps to it."""
