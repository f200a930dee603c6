"""A whole study: every run of one study file."""
