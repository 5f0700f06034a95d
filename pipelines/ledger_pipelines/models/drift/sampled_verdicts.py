"""The verdicts that drift detection follows."""

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.verdicts.agent_versions import is_recorded_version
from ledger_pipelines.models.verdicts.decision_verdicts import samplers

SPEC = '''
description = """One row per joined decision, in the window or before it, whose verdict is a fair sample:
comparable, not hand-picked, and not from a verifier that reports only errors. Only groups in the
window count, from their baseline date, with their recorded version. A claim counts once it is due."""
inputs = ["decision_verdicts", "group_names", "groups", "judge_versions", "reviewer_audit", "agent_versions", "group_items"]
keep = "internal"
by_shard = true
row_level = true

[columns]
verifier = ["text", "In whose sample it counts."]
versioned = ["boolean", "Whether the verdict came from a judge with a version."]
wrong = ["boolean", "That verifier's verdict."]
lag_days = ["count", "The days from the decision to the verdict; 0 where either has no time."]
draw_weight = ["number", "1 / the chance of review; 0 for a decision that was not drawn."]
'''

_DISPERSION_STEP = 1.4


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the joined decisions' sampled verdicts. Raise if a summary sampled differently."""
    rows = inputs.frame("decision_verdicts")
    baseline = inputs.by_number("groups", "baseline_date").to_series()[rows["group"]]
    verifier, drawn = pl.col("verifier"), pl.col("review_drawn")
    chance, known_on = (
        pl.col("review_probability"),
        pl.max_horizontal("sample_known_at", "due_at").dt.epoch("d"),
    )
    recorded = is_recorded_version(inputs, rows) & (
        rows["due_at"] < inputs.day.due_until
    ).fill_null(True)
    lag = (known_on - pl.col("day").to_physical()).clip(0, 2**16 - 1)
    rows = rows.with_columns(verifier=samplers(inputs, rows)).select(
        *("group", "day", "zone", "profile_version", "score", "verifier"),
        versioned="sample_versioned",
        wrong=~pl.when(verifier == pl.col("sampled_by"))
        .then("sampler_correct")
        .otherwise("sample_correct"),
        lag_days=pl.when("sample_timed", ~pl.col("undated")).then(lag).otherwise(0).cast(pl.UInt16),
        draw_weight=pl.when(~drawn | (chance == 0))
        .then(0.0)
        .when(drawn | (verifier == "human"))
        .then(1 / chance.fill_null(1).clip(1e-4))
        .otherwise(1.0),
    )
    counts = (pl.col("day") >= baseline).fill_null(True) & (pl.col("day") <= inputs.as_of)
    return rows.filter(verifier.is_not_null() & counts & recorded)


def chart_dispersion(inputs: Inputs) -> pl.DataFrame:
    """Return the dispersion of each group's items in coarse steps, so that its chart holds still."""
    steps = (pl.col("daily_dispersion").log(_DISPERSION_STEP)).round()
    return inputs.frame("group_items").select(*GROUP, dispersion=_DISPERSION_STEP**steps)
