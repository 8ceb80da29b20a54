"""Functions and MCP servers as tools, and the reading of a model's calls of them."""
