"""Named sandboxes: a keeper process owns each, and commands join it through a socket."""
