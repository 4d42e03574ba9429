"""Claude Code, with its shell commands in a named sandbox and a hook on every tool call."""
