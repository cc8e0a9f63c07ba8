"""Measures a model's recall by distance, and writes the config that follows from it."""

from ctxkeeper.calibration.endpoint import CalibrationError
from ctxkeeper.calibration.findings import Findings
from ctxkeeper.calibration.run import Calibration, Progress

__all__ = ["Calibration", "CalibrationError", "Findings", "Progress"]
