"""Checks that ctxkeeper loses nothing, leaks nothing and keeps going. See docs/storage.md."""
