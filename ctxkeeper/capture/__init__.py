"""Finds the rules, preferences, decisions and personal facts in what a user says."""

from ctxkeeper.capture.recognise import Statement, statements

__all__ = ["Statement", "statements"]
