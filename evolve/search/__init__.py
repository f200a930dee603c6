"""The island search and the race: pure, with no I/O."""
