"""How good each group's claims are, and whether they hold."""

import numpy as np
import polars as pl

from ledger_calibration.arrays.curves import Curves
from ledger_calibration.arrays.segments import Floats, ratio
from ledger_calibration.assessment import metrics
from ledger_calibration.assessment.claims import assess_groups
from ledger_pipelines.models.calibration.calibrators import read_curves
from ledger_pipelines.models.inputs import GROUP, Inputs

SPEC = """
description = '''One row per group: whether its claims match its outcomes over the window, and by
how much they miss. Every metric uses the corrected weights.'''
inputs = ["reliability_curves", "estimates", "historical_accuracy"]
key = ["agent_id", "task_type"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
assessment = "shared"
trust_basis = "shared"
rests_on = "shared"
attempts = "shared"
empirical_rate = "shared"
mean_confidence = "shared"
graded_count = "shared"
effective_count = "shared"
unknown_share = "shared"
accuracy = "shared"
accuracy_low = "shared"
accuracy_high = "shared"
weighted_confidence = "shared"
gap = ["number", "`accuracy` less `weighted_confidence`: negative when claims are too high. Decisions with no claim are left out."]
p_value = ["fraction", "How often a perfectly calibrated group would look at least this far off."]
labels_to_decide = ["count", "About how many more labels would settle an `undecided` group."]
ece = ["fraction", "The mean gap between accuracy and mean claim over the ten buckets."]
ece_noise_floor = ["fraction", "The `ece` that a perfect agent would show on average, by chance."]
brier = ["fraction", "The mean squared error of the claims: `mcb - dsc + unc`."]
log_loss = ["number", "The mean log loss, with claims clipped to 0.001–0.999."]
auroc = ["fraction", "How often a right decision claims more than a wrong one; ties count half."]
mcb = ["fraction", "Miscalibration: the most of `brier` that a calibrator could remove."]
dsc = ["fraction", "Discrimination: what the ranking takes off `brier`. Signals can raise it."]
unc = ["fraction", "Uncertainty: the `brier` of always claiming the group's accuracy."]
uninformative = ["boolean", "The score is shown to rank decisions little better than chance."]
worst_bucket = ["integer", "The bucket with the strongest evidence against its claims."]
worst_bucket_claim = ["fraction", "The worst bucket's `weighted_confidence`."]
worst_bucket_accuracy = ["fraction", "The worst bucket's `accuracy`."]
worst_bucket_count = ["count", "The worst bucket's `graded_count`."]
reason = "shared"
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's calibration figures, and an assessment of whether its claims hold."""
    policy = inputs.config.calibration
    record = ("trust_basis", "rests_on", "attempts", "empirical_rate", "reason")
    window = inputs.frame("estimates").filter(scope="window").drop("attempts")
    groups = inputs.frame("historical_accuracy", *GROUP, *record).join(
        window, on=GROUP, how="left", maintain_order="left"
    )
    curves = read_curves(inputs, groups, "window")[0].graded()
    assessment = assess_groups(
        curves,
        level=policy.level,
        tolerance=policy.tolerance,
        negligible_gap=policy.negligible_gap,
        unknown_share=groups["unknown_share"].to_numpy(),
    )
    buckets = curves.by_bucket()
    auroc = metrics.auroc(curves)
    figures = {
        "graded_claims": curves.sum(curves.count),
        "claims_accuracy": ratio(curves.sum(curves.correct), curves.total_weight),
        "p_value": assessment.p_value,
        "labels_to_decide": assessment.labels_to_decide,
        "ece": metrics.ece(buckets),
        "ece_noise_floor": metrics.ece_noise_floor(buckets),
        "log_loss": metrics.log_loss(curves),
        "auroc": auroc,
        "auroc_high": metrics.auroc_upper_bound(curves, auroc, policy.level),
        **vars(metrics.decompose(curves)),
        **_worst_bucket(assessment.worst_bucket),
    }
    summary = groups.with_columns(
        *(pl.Series(name, values, nan_to_null=True) for name, values in figures.items()),
        assessment=pl.Series(assessment.visible_finding.tolist(), dtype=pl.String),
    )
    graded_count = pl.col("label_count").fill_null(0)
    some_unclaimed = pl.col("graded_claims") < graded_count
    return summary.with_columns(
        graded_count=graded_count,
        gap=pl.when(some_unclaimed).then("claims_accuracy").otherwise("accuracy")
        - pl.col("weighted_confidence"),
        # The decisions that nobody samples may be the very ones that the score sets apart.
        uninformative=(pl.col("auroc_high") < policy.min_auroc)
        & (pl.col("auroc").is_null() | (pl.col("unknown_share") <= policy.tolerance)),
        reason=pl.when(graded_count == 0)
        .then(pl.col("reason"))
        .when(pl.col("graded_claims") == 0)
        .then(pl.lit("no graded decision made a claim"))
        .when(pl.col("auroc").is_null() & (pl.col("accuracy") > 0.5))
        .then(pl.lit("every graded decision is right, so there is nothing to rank"))
        .when(pl.col("auroc").is_null())
        .then(pl.lit("every graded decision is wrong, so there is nothing to rank")),
    )


def _worst_bucket(worst: Curves) -> dict[str, Floats]:
    """Return the columns that describe each group's worst bucket, or NaN without one."""
    columns: dict[str, Floats] = {
        "worst_bucket": worst.bucket.astype(np.float64) * 10,
        "worst_bucket_claim": np.clip(worst.score, 0, 1),
        "worst_bucket_accuracy": np.clip(worst.correct / worst.weight, 0, 1),
        "worst_bucket_count": worst.count,
    }
    return {
        name: np.where(worst.total_weight > 0, worst.sum(values), np.nan)
        for name, values in columns.items()
    }
