"""Decision rules: a typed block and one decide() each."""
