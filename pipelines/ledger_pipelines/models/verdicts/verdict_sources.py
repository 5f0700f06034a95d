"""Whose verdicts each group's corrected figures rest on."""

import numpy as np
import polars as pl

from ledger_calibration.assessment.claims import binomial_tail
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.queries import stored_query

SPEC = """
description = "One row per group: how far its machine verdicts can be taken for the truth."
inputs = ["window_decisions", "group_names", "groups", "resolution_lag", "group_settings"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
rests_on = "shared"
corrects_judge = ["boolean", "A machine's verdicts only sort the decisions, and people's give the truth."]
contradicted = ["boolean", "People overturn an exact check more often than a slip of theirs explains."]
checked_count = ["count", "People's sampled verdicts on decisions that a machine graded too."]
compared_count = ["count", "All decisions that a person and a machine both graded."]
disagreed_count = ["count", "The decisions on which a person and a machine differ."]
error_count = ["count", "The checked decisions that people found wrong."]
missed_count = ["count", "The checked decisions that people found wrong and the machine passed."]
false_alarm_count = ["count", "The checked decisions that only the machine found wrong."]
first_disagreement_on = ["date", "The day of the first decision on which a person and a machine differ."]
people_lag_hours = ["number", "Where people correct a judge, the age by which their verdicts have come."]
"""

#: People are taken to slip this often. A verifier stops being exact past that at this level, once
#: they have overturned this many of its verdicts.
_SLIP_RATE, _LEVEL, _LEAST_OVERTURNED = 0.002, 0.05, 3

_PEOPLES_LAG = """
select group_key, lags[1 + ceil((len(lags) - 1) * $audit_maturity_quantile)::bigint] / 3600 as people_lag_hours
from (
    select group_key, list_sort(list(resolution_lag_sec)) as lags
    from window_decisions
    semi join correcting using (group_key)
    where by_person and resolution_lag_sec is not null
    group by all
)
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return whether people, an exact verifier or an unchecked judge gives each group's truth."""
    groups = inputs.query(stored_query("verdict_source_counts"))
    # Complaints are sought among all of a machine's verdicts, and a sample only among its own.
    searched = groups.select(
        pl.when(pl.col("picked_count") > 0).then("machine_count").otherwise("checked_count")
    ).to_series()
    overturned = groups["missed_count"] + groups["false_alarm_count"]
    contradicted = _beyond_slips(overturned, groups["checked_count"]) | _beyond_slips(
        groups["disagreed_count"], searched
    )
    declared = (pl.col("machine_count") > 0) & (pl.col("inexact_count") == 0)
    exact = declared & ~contradicted
    enough = (pl.col("unfailed_count") >= inputs.config.trust.min_outcomes) & (
        pl.col("unfailed_right") > 1
    )
    corrects = (pl.col("machine_count") > 0) & enough & ~(exact & pl.col("machine_is_fair"))
    groups = groups.with_columns(
        contradicted=declared & contradicted,
        corrects_judge=corrects,
        rests_on=pl.when(corrects | ((pl.col("machine_only") == 0) & (pl.col("people_count") > 0)))
        .then(pl.lit("people"))
        .when(exact)
        .then(pl.lit("exact"))
        .when(pl.col("machine_count") > 0)
        .then(pl.lit("judge")),
    )
    if not groups["corrects_judge"].any():
        return groups.with_columns(people_lag_hours=None)
    lags = inputs.query(
        _PEOPLES_LAG, correcting=groups.filter("corrects_judge").select("group_key")
    )
    return groups.join(lags, on="group_key", how="left")


def _beyond_slips(overturned: pl.Series, among: pl.Series) -> pl.Series:
    """Return where so many verdicts were overturned that people's slips do not explain it."""
    count = among.to_numpy() * 1.0
    rate = (overturned / among).fill_nan(0).clip(0, 1).to_numpy()
    p_value = binomial_tail(count, rate, np.full(len(count), _SLIP_RATE))
    return (overturned >= _LEAST_OVERTURNED) & pl.Series(p_value < _LEVEL)
