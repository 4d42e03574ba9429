"""Tries the boundary on canaries, and says which settings weaken it."""
