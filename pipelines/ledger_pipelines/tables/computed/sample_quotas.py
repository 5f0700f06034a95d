"""How many of each group's labels the signal sample may hold."""

import numpy as np
import polars as pl

from ledger_pipelines.tables.inputs import GROUP, Inputs

RECORD = '''
description = """One row per group with decisions: its part of the fleet's sample. Small groups are
taken whole, and the others share what is left equally."""
inputs = ["scoring_activity"]
key = ["agent_id", "task_type"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
quota = ["count", "The most labels to sample."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    policy = inputs.config.weights
    groups = inputs.frame("scoring_activity", *GROUP, "label_count")
    counts = np.sort(groups["label_count"].to_numpy())
    # What each group from here on could have, were the smaller ones taken whole.
    shares = (policy.sample_budget - (counts.cumsum() - counts)) / np.arange(len(counts), 0, -1)
    short = shares[shares < counts]
    share = int(short[0]) if len(short) else policy.max_sample
    return groups.with_columns(quota=min(max(share, policy.min_sample), policy.max_sample))
