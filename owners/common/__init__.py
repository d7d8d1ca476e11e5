"""What every owner uses. Nothing here has a task, or knows what a session does."""
