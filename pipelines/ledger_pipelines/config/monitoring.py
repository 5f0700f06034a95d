"""Policy for drift detection and alerts."""

from ledger_pipelines.config.section import Section


class Drift(Section, frozen=True):
    """The drift detector."""


class Alerts(Section, frozen=True):
    """Levels and periods of the other alerts."""
