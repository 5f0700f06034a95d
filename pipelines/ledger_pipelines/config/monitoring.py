"""Policy for judging calibration, detecting drift and raising alerts."""

from typing import Annotated

import msgspec

from ledger_pipelines.config.section import Fraction, OpenFraction, PositiveCount, Section

Level = Annotated[float, msgspec.Meta(ge=1e-9, le=0.25)]
Tolerance = Annotated[float, msgspec.Meta(ge=0.001, le=0.5)]
LogitSd = Annotated[float, msgspec.Meta(ge=0.01, le=5)]
SomeDays = Annotated[int, msgspec.Meta(ge=1, le=3_650)]


class Drift(Section, frozen=True):
    """These keys govern the detector that finds an agent making more errors than it used to."""

    #: The rise in the odds of an error that the detector looks for.
    odds_ratio: Annotated[float, msgspec.Meta(ge=1.05, le=100)] = 2.0
    #: The statistic above which an alert opens. Higher is slower, with fewer false alerts.
    threshold: Annotated[float, msgspec.Meta(gt=0, le=1_000)] = 7.0
    #: The first days with graded decisions, which only serve as the reference.
    min_reference_days: SomeDays = 14
    #: The reference grows to the first half of a group's days, up to this many.
    max_reference_days: SomeDays = 53
    #: The outcomes that the reference needs before any is tested.
    min_reference_outcomes: PositiveCount = 50
    #: A reference with fewer outcomes goes on growing past `max_reference_days`.
    full_reference_outcomes: PositiveCount = 500
    #: The least day-to-day variation allowed for, as a standard deviation of the log odds.
    min_daily_sd: Annotated[float, msgspec.Meta(ge=0, le=10)] = 0.15
    #: A group in which drift would take longer to show is `too_thin`.
    max_days_to_detect: SomeDays = 30

    def __post_init__(self) -> None:
        if self.min_reference_days > self.max_reference_days:
            raise ValueError("min_reference_days must not exceed max_reference_days")


class Alerts(Section, frozen=True):
    """These keys say when each kind of alert is raised."""

    #: Across the fleet, the share of `miscalibration` alerts that may be false, and the chance of
    #: any false `zone_error_rate`.
    false_discovery_rate: OpenFraction = 0.05
    #: Also raise `drift` on the plain weekly drop of `drift_windows`. Chance alone often causes it.
    weekly_drop: bool = False
    #: The period over which scores are watched: 1440 is a day, and 15 catches a short collapse.
    period_minutes: Annotated[int, msgspec.Meta(ge=1, le=43_200)] = 1440
    #: The decisions that a period needs before its scores are judged.
    min_decisions: Annotated[int, msgspec.Meta(ge=2, le=10**9)] = 20
    #: A group that has had no such period for this many days is no longer judged on its last.
    idle_days: SomeDays = 7
    #: `low_confidence` is raised when a period's mean claim is under this. 0 turns it off.
    low_mean: Fraction = 0.6
    #: `confidence_collapse` is raised when the 95th percentile of a period's claims is under this.
    #: 0 turns it off.
    collapse_p95: Fraction = 0.5
    #: `constant_confidence` is raised when a period's claims span less than this. The value applies
    #: to claims near 0.5, and shrinks towards 0 and 1. 0 turns it off.
    constant_range: Fraction = 0.02
    #: `overdue` is raised when a group has this many ungraded decisions past their `due_at`.
    min_overdue: PositiveCount = 1
    #: `stale_source` is raised when a configured source's newest record is this many hours older
    #: than the end of the day built. The default lets a feed rest over a weekend. 0 turns it off.
    stale_source_hours: Annotated[float, msgspec.Meta(ge=0, le=100_000)] = 84.0
    #: `data_quality` is raised when more than this share of a source's rows is quarantined.
    max_quarantined_share: Fraction = 0.01


class Calibration(Section, frozen=True):
    """These keys govern the test of whether claims are true, and the maps that correct them."""

    #: The most often that a perfectly calibrated group may be flagged, by all tests together.
    level: Level = 0.05
    #: A group is `calibrated` when its error is shown to be within this.
    tolerance: Tolerance = 0.05
    #: A gap shown to be smaller than this is not flagged.
    negligible_gap: Fraction = 0.02
    #: The latest share of each group's labels, on which advice has to prove itself.
    holdout_share: OpenFraction = 0.3
    #: The share of `history_blend` that is the accuracy of nearby claims; `[trust]` sets "nearby".
    history_share: Fraction = 0.7
    #: How far `pooled` expects the fleet to lie from its claims: a standard deviation on the logit.
    fleet_sd: LogitSd = 1.0
    #: How far `pooled` expects a task to lie from the fleet, in the same unit.
    task_sd: LogitSd = 0.8
    #: How far `pooled` expects an agent to lie from the fleet, in the same unit.
    agent_sd: LogitSd = 0.4
    #: How far `pooled` expects a group to lie from its task and agent. Raise it to rely less on
    #: other groups' labels.
    group_sd: LogitSd = 0.4
    #: The labels at which a group's own isotonic fit makes up half of `pooled`.
    isotonic_labels: PositiveCount = 1000
    #: A score whose AUROC is shown to be under this needs better signals, not a calibrator.
    min_auroc: Fraction = 0.6

    def __post_init__(self) -> None:
        if self.negligible_gap > self.tolerance:
            raise ValueError("negligible_gap must not be larger than tolerance")
