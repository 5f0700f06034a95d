"""What the sample showed as it came in, by which alerts are dated."""

import numpy as np
import polars as pl

from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import Inputs

SPEC = """
description = "One row per group, zone and day on which sampled verdicts arrived, over all history."
inputs = ["sampled_verdicts", "group_names", "groups"]
key = ["agent_id", "task_type", "zone", "day"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
zone = "shared"
day = ["date", "The day of the verdicts."]
count = ["count", "The verdicts."]
errors = ["count", "Those that were wrong."]
claimed_errors = ["integer", "The errors that their scores predict, in millionths."]
variance = ["integer", "The variance of that prediction, in millionths."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the verdicts that came on each day, beside the errors that their scores predict."""
    rows = inputs.frame("sampled_verdicts")
    cells = Cells(
        rows, "group", "zone", (pl.col("day").to_physical() + pl.col("lag_days")).cast(pl.Date)
    )
    # Whole millionths add up to the same in any order.
    doubt = np.rint(1e6 - 1e6 * rows["score"].to_numpy().clip(0.001, 0.999))
    counts = cells.keys.with_columns(
        count=cells.count(),
        errors=cells.count("wrong"),
        claimed_errors=cells.sum(doubt),
        variance=cells.sum(np.rint(doubt * (1 - doubt / 1e6))),
    )
    return inputs.named(counts)
