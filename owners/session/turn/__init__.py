"""A turn: its table of states, the model call, tool calls, approval and compaction."""
