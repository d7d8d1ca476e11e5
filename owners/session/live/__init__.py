"""What a session shows while it runs, and its replay. None of it is stored."""
