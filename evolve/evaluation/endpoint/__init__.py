"""Serving a strategy as an OpenAI-compatible model."""
