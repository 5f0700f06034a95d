"""Whether each reviewer finds about as many errors as the others."""

import numpy as np
import polars as pl

from ledger_calibration.evidence.reviewers import compare_reviewers
from ledger_pipelines.models.inputs import GROUP, Inputs

SPEC = '''
description = """One row per named reviewer, over all groups in the window: do they find the errors that the
others find on like work? A flagged reviewer's verdicts are left out of every corrected figure."""
inputs = ["reviewer_counts"]
key = ["reviewer_id"]
keep = "history"

[columns]
reviewer_id = ["text", "The reviewer."]
graded_count = ["count", "The decisions that the reviewer graded."]
error_count = ["count", "The decisions that the reviewer found wrong."]
comparable_count = ["count", "The reviewer's verdicts on a kind of work that others graded too: the same group, scores and judge's verdict."]
errors_found = ["count", "The errors that the reviewer found in work that others graded too."]
errors_expected = ["number", "The errors that the others' rates predict in the reviewer's comparable work. Null if there is none."]
p_value = ["fraction", "How often any of so many careful reviewers would find so few errors."]
compared_count = ["count", "Other reviewers' verdicts on the very same decisions."]
agreement = ["fraction", "The share of other reviewers' verdicts on the same decisions that agree with this reviewer's."]
flagged = ["boolean", "The reviewer's verdicts are set aside."]
overruled = ["boolean", "The config, and not the test, decided `flagged`."]
first_day = ["date", "The day of the reviewer's first verdict on the window's decisions."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each reviewer's counts, and whether their verdicts are set aside."""
    counts, policy = inputs.frame("reviewer_counts"), inputs.config.verifiers
    numbers = counts.select(
        pl.col("reviewer_id").rank("dense") - 1,
        group=pl.struct(GROUP).rle_id(),
        stratum=pl.struct(*GROUP, "work").rle_id(),
    )
    who, group, stratum = (column.to_numpy().astype(np.int64) for column in numbers)
    sizes = counts.select("graded_count", "error_count", "dispersion").cast(pl.Float64)
    found = compare_reviewers(who, group, stratum, *(column.to_numpy() for column in sizes))
    reviewer = pl.col("reviewer_id")
    trusted, distrusted = (
        reviewer.is_in(pl.Series(names, dtype=pl.String).implode())
        for names in (policy.trusted_reviewers, policy.distrusted_reviewers)
    )
    reviewers = counts.group_by("reviewer_id").agg(pl.col("^.*_count$").sum(), pl.min("first_day"))
    return reviewers.sort("reviewer_id").with_columns(
        comparable_count=found.count,
        errors_found=found.errors,
        errors_expected=np.where(found.count > 0, found.expected_errors.round(6), np.nan),
        p_value=found.p_value,
        agreement=pl.col("agreed_count") / pl.col("compared_count"),
        flagged=distrusted | (pl.Series(found.flagged) & ~trusted),
        overruled=trusted | distrusted,
    )
