"""Finds out which conversation a request continues, and what was already done to it."""
