"""Each record's decisions, with the scores that floors are sought on: as logged, or replayed."""

from itertools import chain

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Floats
from ledger_pipelines.models.chunks import Key
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.scoring.plans import GroupPlan, read_plans
from ledger_pipelines.models.scoring.replayed_decisions import replays
from ledger_pipelines.models.scoring.samples import read_samples
from ledger_pipelines.models.slices.slice_errors import held_under
from ledger_pipelines.models.verdicts.picking import rows_at

SPEC = '''
description = """The rows of `record_facts` that the formula can score, with their scores, and for
those in the window their item and weight."""
inputs = ["record_facts", "record_decisions", "decisions", "group_names", "scoring_plans", "slice_errors"]
keep = "internal"
by_shard = true
row_level = true

[columns]
score = ["fraction", "Its score by the formula that the profile ships."]
score_in_force = ["fraction", "Its score by the formula that the agent uses now."]
held_under = ["fraction", "It goes to review, whatever its score, under any tolerance below this."]
weight = ["number", "The decisions that its verdict stands for. Null outside the window, and before a drift."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the decisions with both scores."""
    plans, rows = read_plans(inputs), inputs.frame("record_facts")
    own = [plans.get(key) for key in inputs.frame("group_names").rows()]
    since = pl.Series([plan and plan.usable_since for plan in own], dtype=pl.Int64)
    rows = rows.filter(
        (pl.col("decided_at").dt.epoch("us") >= since[rows["group"]]).fill_null(True)
    )

    window = inputs.frame("record_decisions", "row", "item", "weight", "correct", "shuffle")
    place = pl.repeat(None, inputs.frame("decisions").height, dtype=pl.UInt32, eager=True)
    place = place.scatter(window["row"], pl.int_range(window.height, dtype=pl.UInt32, eager=True))
    window = rows_at(window, place.gather(rows["row"]))
    rows = rows.with_columns(
        *window.select("item", "weight", weighted_correct="correct"),
        shuffle=window["shuffle"].fill_null(rows["shuffle"]),
    )
    in_force, shipped = _scores(inputs, rows, plans)
    rows = rows.drop("signal_names", "signal_values", "shuffle").with_columns(
        score_in_force=pl.Series(in_force, nan_to_null=True),
        score=pl.Series(shipped, nan_to_null=True),
        held_under=pl.when("forced").then(1.0).otherwise(held_under(inputs, rows)),
    )
    scored = pl.coalesce("score", "score_in_force").is_not_null() | pl.col("forced")
    return rows.filter(scored)


def _scores(inputs: Inputs, rows: pl.DataFrame, plans: dict[Key, GroupPlan]) -> Floats:
    """Return each row's score by the formula in force, and by the one that ships; NaN for none."""
    scores = np.tile(rows["score"].to_numpy(), (2, 1))
    replayed = [
        key for key, plan in plans.items() if plan.rescores_in_force or plan.changes_formula
    ]
    wanted = (
        rows.with_row_index("position")
        .filter(pl.col("group").is_in(inputs.numbers_of(replayed).tolist()))
        .select(
            *("group", "position", "decided_at", "shuffle", "score", "forced", "^signal_.*$"),
            claimed=pl.col("score").is_not_null(),
            profile_version=pl.lit(None, pl.String),
            **dict.fromkeys(["item", "weight", "stands_for"], 0),
            **dict.fromkeys(["correct", "settled", "from_scorer"], False),
        )
        # Cross-fitting breaks ties by position, which must not depend on the order of arrival.
        .sort("group", "shuffle", "decided_at", maintain_order=True)
    )
    for key, sample in chain.from_iterable(read_samples(inputs.named(wanted))):
        for is_new, scored, score in replays(sample, plans[key]):
            scores[int(is_new) :, sample.position] = np.nan
            scores[int(is_new) :, scored.position] = score
    return scores
