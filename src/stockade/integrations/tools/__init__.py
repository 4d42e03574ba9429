"""The bash, read, write and edit tools that the MCP server and the Agent SDK share."""
