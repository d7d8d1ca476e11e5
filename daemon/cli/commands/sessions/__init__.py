"""The commands that list, follow, search, copy, reload and end sessions."""
