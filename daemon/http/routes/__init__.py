"""A module for each resource. A handler is named after its operation's ID, in snake case."""
