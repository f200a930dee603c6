"""Whatever writes new strategies."""
