"""Decides what one request will look like, and writes it."""
