"""All that the planner needs of each decision, in the order of its group's review queue."""

import polars as pl

from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.sheets import lot_keys, lots

SPEC = """
description = "The rows of `decision_evidence`, with their ids and lots. Each group's are in the order of its queue."
inputs = ["decision_evidence", "decisions", "group_names"]
keep = "internal"
by_shard = true
row_level = true

[columns]
lot = ["fraction", "The fixed random number by which a new draw orders it."]
ordered_by = ["text", "The field that its group's lots are made from."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the queued rows, then those that a draw has listed, then the rest by lot."""
    logged = inputs.frame(
        "decisions",
        "id",
        "group",
        "agent_version",
        "input_id",
        "answer",
        "decided_at",
        "due_at",
        "abstained",
    )
    logged = logged.with_row_index("row").filter(~pl.col("abstained"))
    has_inputs = pl.col("input_id").is_not_null().any().over("group")
    logged = logged.with_columns(
        lot=lots(
            lot_keys(logged, "input_id") if logged["input_id"].count() else logged["id"],
            inputs.config,
        ),
        ordered_by=pl.when(has_inputs).then(pl.lit("input_id")).otherwise(pl.lit("id")),
        agent_version=pl.col("agent_version").cast(pl.String),
    )
    rows = inputs.frame("decision_evidence").join(logged.drop("group"), on="row")
    rows = rows.with_columns(pl.coalesce("queue_lot", "lot"))
    order = pl.coalesce("sheet", "listed_on"), "queue_lot", "row"
    return inputs.named(rows.sort("group", *order, nulls_last=True)).drop("group")
