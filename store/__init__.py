"""SQLite: the generic store, and in `tables` what the core keeps in it."""
