"""Finds the earlier passages that bear on a turn."""
