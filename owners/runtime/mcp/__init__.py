"""MCP servers, as tools and prompts for sessions.

    pool          which connections there are, and who holds each
    └ connection  one server over time: starting, failing, coming back
      └ sdk.peer  one conversation with it

Only `sdk` imports the `mcp` package, which is slow to load and large. It is itself imported when
the first server is connected.
"""
