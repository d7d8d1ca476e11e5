"""The jobs that a session hands the store. Each runs inside a transaction."""
