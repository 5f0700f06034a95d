"""The score stage: each record's decisions, with their scores as logged or replayed."""

from dataclasses import dataclass
from itertools import chain

import msgspec
import polars as pl

from ledger_calibration.arrays.segments import Ints
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.replay import Formulas
from ledger_pipelines.models.scoring.samples import SignalRows, read_groups
from ledger_pipelines.models.slices.slice_errors import held_under
from ledger_pipelines.queries import stored_query

SPEC = '''
description = """The score stage. The rows of `record_facts` that a formula can score, with their scores, and for
those in the window their item and weight."""
inputs = ["record_facts", "weighted_decisions", "decisions", "group_names", "scoring_plans", "slice_errors"]
keep = "internal"
by_shard = true
row_level = true

[columns]
score = ["fraction", "The decision's score by the formula that the profile ships."]
score_in_force = ["fraction", "The decision's score by the formula that the agent uses now."]
held_under = ["fraction", "The decision goes to review, whatever its score, under any tolerance below this."]
weight = ["number", "The decisions that the verdict stands for. Null outside the window, and before a drift."]
'''

_REPLAYED = pl.Schema({"row": pl.UInt32, "in_force": pl.Float64, "shipped": pl.Float64})


@dataclass(frozen=True)
class _Decisions(SignalRows):
    row: Ints


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the decisions with both scores."""
    rows = inputs.query(stored_query("scored_rows"), replayed=_replayed(inputs))
    return rows.with_columns(
        held_under=pl.when("forced").then(1.0).otherwise(held_under(inputs, rows))
    )


def _replayed(inputs: Inputs) -> pl.DataFrame:
    """Return both scores of each decision whose group's claims as logged will not do."""
    plans = inputs.frame("scoring_plans", *GROUP, "formulas").drop_nulls()
    texts, parts = plans.rows_by_key(GROUP, unique=True), [_REPLAYED.to_frame()]
    groups = read_groups(inputs.query(stored_query("replayed_rows")), _Decisions) if texts else []
    for key, rows in chain.from_iterable(groups):
        formulas = msgspec.json.decode(texts[key][0], type=Formulas)
        scores = formulas.scores_in_force(rows), formulas.shipped_scores(rows)
        parts.append(pl.DataFrame([rows.row, *scores], _REPLAYED, orient="col", nan_to_null=True))
    return pl.concat(parts, rechunk=True)
