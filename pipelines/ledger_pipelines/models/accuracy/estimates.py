"""The corrected accuracy of every set of decisions that a table reports on."""

import polars as pl

from ledger_calibration.assessment.claims import assess_buckets
from ledger_calibration.evidence.tallies import estimate_error_rates
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.queries import stored_query

SPEC = '''
description = """One row per group and set of its decisions: their corrected accuracy, and what its
verdicts are worth. Every published accuracy and interval comes from here."""
inputs = ["weighted_decisions", "group_names", "group_items", "groups"]
key = ["scope", "agent_id", "task_type", "zone", "conf_bucket"]
nullable_key = ["zone", "conf_bucket"]
keep = "internal"
by_shard = true

[columns]
scope = ["text", "`window`, `bucket`, `zone`, `record` (settled verdicts only), or `own_zone` (as logged, and without an earlier baseline's or version's)."]
agent_id = "shared"
task_type = "shared"
zone = "shared"
conf_bucket = "shared"
decisions = "shared"
attempts = "shared"
correct_count = "shared"
pending_count = "shared"
mean_confidence = "shared"
weighted_confidence = "shared"
accuracy = "shared"
accuracy_low = "shared"
accuracy_high = "shared"
effective_count = "shared"
unknown_share = "shared"
label_count = ["count", "The verdicts in the set's corrected sample."]
assessment = ["text", "For a bucket, whether its claims hold; null for any other set."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the estimates of each group's window, buckets, zones and record."""
    alike, policy = inputs.query(stored_query("estimate_inputs")), inputs.config.calibration
    sets = inputs.query(
        stored_query("estimates"), estimate_inputs=alike, error_rates=error_rates(alike)
    )
    assessment = assess_buckets(
        *sets.select("effective_count", "accuracy", "weighted_confidence", "sets_tested"),
        level=policy.level,
        tolerance=policy.tolerance,
        negligible_gap=policy.negligible_gap,
    )
    return sets.with_columns(
        assessment=pl.when(scope="bucket").then(pl.Series(assessment.tolist(), dtype=pl.String))
    )


def error_rates(alike: pl.DataFrame) -> pl.DataFrame:
    """Return the corrected error rate of each `set_number`, or null where it has no verdict.

    `alike` has a column for each argument of `estimate_error_rates`.
    """
    names = ("set_number", "judged", "stands_for", "weight", "wrong", "repeats", "shared")
    found = estimate_error_rates(**{name: alike[name].to_numpy() for name in names})
    return pl.DataFrame(vars(found), nan_to_null=True).with_row_index("set_number")
