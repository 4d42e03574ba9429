"""What was refused, kept and worded outside the sandbox."""
