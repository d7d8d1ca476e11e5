"""The commands that run, stop and look at the daemon."""
