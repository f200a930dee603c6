"""What format version 2 read differently. Folders and splits of that version are opened through it."""

from evolve.data.mapping.conventions import Conventions

CONVENTIONS = Conventions(column_checks=())
