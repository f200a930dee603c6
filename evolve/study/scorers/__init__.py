"""The two ways of scoring a search: running each strategy, and combining readings from a table."""
