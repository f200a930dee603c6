"""Scoring and correcting free-text descriptions."""
