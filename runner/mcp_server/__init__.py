"""`runner mcp`: serve workflows as the tools of an MCP server."""
