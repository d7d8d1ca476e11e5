"""The one task that orders all that happens to a session."""
