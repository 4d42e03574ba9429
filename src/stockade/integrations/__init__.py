"""Ways to put Stockade under an agent: Claude Code, the Claude Agent SDK and MCP."""
