"""Finds the rules, preferences, decisions and personal facts in what a user says."""

from ctxkeeper.capture.captured import Captured
from ctxkeeper.capture.extractor import Extractor
from ctxkeeper.capture.recognise import Statement, statements

__all__ = ["Captured", "Extractor", "Statement", "statements"]
