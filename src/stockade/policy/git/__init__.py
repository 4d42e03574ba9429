"""Lets git work inside the sandbox without letting a command make the host's git run code."""
