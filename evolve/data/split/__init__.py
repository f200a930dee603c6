"""Splits of the items into pool, holdout and test."""
