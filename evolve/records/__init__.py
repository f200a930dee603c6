"""Versioned files on disk."""
