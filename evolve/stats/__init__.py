"""Paired statistics, in numpy and scipy."""
