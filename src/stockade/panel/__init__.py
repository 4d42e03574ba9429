"""`stockade panel`: what the sandboxes are doing, and a place to answer their questions."""
