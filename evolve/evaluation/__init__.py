"""Scoring strategies on items."""
