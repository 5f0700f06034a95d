"""Drift detection: has a group's error rate risen above that of its own first weeks?"""

from ledger_calibration.drift.chart import DriftPolicy, DriftSeries
from ledger_calibration.drift.cusum import chart_drift
from ledger_calibration.drift.outcomes import Formulas, Outcomes

__all__ = ["DriftPolicy", "DriftSeries", "Formulas", "Outcomes", "chart_drift"]
