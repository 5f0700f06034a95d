"""The score stage: each record's decisions, with their scores as logged or replayed."""

from dataclasses import dataclass
from itertools import chain

import msgspec
import polars as pl

from ledger_calibration.arrays.segments import Ints
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.plans import Formulas
from ledger_pipelines.models.scoring.samples import SignalRows, read_groups
from ledger_pipelines.models.slices.slice_errors import held_under
from ledger_pipelines.queries import stored_query

SPEC = '''
description = """The score stage. The rows of `record_facts` that a formula can score, with their scores, and for
those in the window their item and weight."""
inputs = ["record_facts", "weighted_decisions", "decisions", "item_folds", "group_names", "scoring_plans", "slice_errors"]
keep = "internal"
by_shard = true
row_level = true

[columns]
score = ["fraction", "The decision's score by the formula that the profile ships."]
score_in_force = ["fraction", "The decision's score by the formula that the agent uses now."]
held_under = ["fraction", "The decision goes to review, whatever its score, under any tolerance below this."]
weight = ["number", "The decisions that the verdict stands for. Null outside the window, and before a drift."]
'''

_WEIGHTS = """
select decision_key, item, weight, case when labelled then sample_correct end as weighted_correct
from weighted_decisions
where in_record
"""
_SIGNALS = """
select decision_key, agent_id, task_type, (lot & 4294967295)::bigint as own_shuffle, signals
from decisions
join (from group_names semi join plans using (agent_id, task_type)) using (group_key)
"""
_SCORES = pl.Schema({"decision_key": pl.UInt32, "score_in_force": pl.Float64, "score": pl.Float64})


@dataclass(frozen=True)
class _Decisions(SignalRows):
    decision_key: Ints


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the decisions with both scores."""
    # DuckDB would build its hash tables from the wide side of these joins, at thrice the cost.
    rows = inputs.query(stored_query("scored_rows")).join(
        inputs.query(_WEIGHTS), "decision_key", "left"
    )
    rows = rows.join(_replayed(inputs, rows), "decision_key", "left").with_columns(
        pl.when("replays").then(name).otherwise("claim").alias(name)
        for name in ("score_in_force", "score")
    )
    rows = rows.filter(pl.col("forced") | pl.coalesce("score", "score_in_force").is_not_null())
    held = pl.when("forced").then(1.0).otherwise(held_under(inputs, rows))
    return rows.drop("claim", "replays").with_columns(held_under=held)


def _replayed(inputs: Inputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Return both scores of each decision whose group's claims as logged will not do."""
    plans = inputs.frame("scoring_plans", *GROUP, "formulas").drop_nulls()
    if plans.is_empty():
        return _SCORES.to_frame()
    rows = (
        rows.select(
            "decision_key", "group_key", "item", "claim", pl.col("decided_at").dt.epoch("us")
        )
        .filter(rows["replays"], ~rows["forced"])
        .join(inputs.query(_SIGNALS, plans=plans), "decision_key")
        .join(inputs.query("from item_folds"), "item", "left")
        .with_columns(shuffle=pl.coalesce("item_shuffle", "own_shuffle").cast(pl.Int64))
        # Cross-fitting breaks ties by position, which must not depend on the order of arrival.
        .sort("group_key", "shuffle", "decided_at", "own_shuffle")
    )
    texts, parts = plans.rows_by_key(GROUP, unique=True), [_SCORES.to_frame()]
    for key, own in chain.from_iterable(read_groups(inputs, rows, _Decisions)):
        formulas = msgspec.json.decode(texts[key][0], type=Formulas)
        scores = formulas.scores_in_force(own), formulas.shipped_scores(own)
        parts.append(
            pl.DataFrame([own.decision_key, *scores], _SCORES, orient="col", nan_to_null=True)
        )
    return pl.concat(parts, rechunk=True)
