"""A session's work as lines that scroll by, for `creche run` and `creche attach`."""
