"""Drift detection: has a group's error rate risen above that of its own first weeks?"""

from ledger_calibration.drift.arrivals import Outcomes
from ledger_calibration.drift.bridge import Formulas
from ledger_calibration.drift.chart import DriftPolicy, DriftSeries
from ledger_calibration.drift.cusum import watch_drift

__all__ = ["DriftPolicy", "DriftSeries", "Formulas", "Outcomes", "watch_drift"]
