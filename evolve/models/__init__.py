"""One protocol and its backends."""
