"""What a tool is, and how a call is checked and run. Each owner declares its own in `tools.py`."""
