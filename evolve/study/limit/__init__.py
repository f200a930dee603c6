"""A limit on what a whole study spends: its estimates, its account, and runs that keep to it."""
