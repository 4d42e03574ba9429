"""What `stockade init` writes: settings for a project's ecosystems, and a dev container."""
