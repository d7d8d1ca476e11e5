"""The core's tables. Each module has a schema, its records and its queries."""
