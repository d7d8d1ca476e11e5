"""The sandbox. `handle.py` says whether a kernel is confined, and `enclosure.py` does it."""
