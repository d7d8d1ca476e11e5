"""Models. Each wire protocol is a pure encoder and decoder around one transport."""
