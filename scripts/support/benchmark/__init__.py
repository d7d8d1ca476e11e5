"""The benchmark. `command` is the way in."""
