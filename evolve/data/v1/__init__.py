"""What format version 1 read differently. Folders and splits of that version are opened through it."""
