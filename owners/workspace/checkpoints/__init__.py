"""What agents did to files, and taking it back. `handle.py` is the way in."""
