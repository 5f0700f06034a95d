"""Policy for judging calibration and choosing calibrators."""

from ledger_pipelines.config.section import Fraction, OpenFraction, Section


class Calibration(Section, frozen=True):
    #: The level at which each of the two calibration tests rejects.
    level: OpenFraction = 0.025
    #: A group is `calibrated` when its error is shown to be within this.
    tolerance: Fraction = 0.05
    #: A gap shown to be smaller than this is not flagged.
    negligible_gap: Fraction = 0.02
    #: The latest share of each group's labels, on which advice has to prove itself.
    holdout_share: OpenFraction = 0.3
