"""A bounded sample of each group's record, with its signals."""

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Floats
from ledger_pipelines.models.cells import order_by
from ledger_pipelines.models.inputs import Inputs

SPEC = '''
description = """A bounded sample of each group's record, with signals as logged: labels to fit and
replay on, and other decisions to show where the traffic lies and which formula made the newest claims."""
inputs = ["record_decisions", "decisions", "group_names", "scoring_activity", "sample_quotas"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
decided_at = ["timestamp", "When it was decided."]
position = ["integer", "Its place in `record_decisions`."]
item = ["integer", "The same for all decisions about one item, and rising with time."]
shuffle = ["integer", "A hash that deals folds, the same for all decisions about one item."]
profile_version = ["text", "The profile that it names."]
score = ["fraction", "The claim as logged."]
claimed = ["boolean", "It made a claim. If not, `score` is only a placeholder."]
correct = ["boolean", "Its verdict, if that is in the corrected sample."]
weight = ["number", "The verdict's corrected weight, over its chance of being in this sample."]
stands_for = ["number", "One over that chance."]
settled = ["boolean", "The verdict is settled."]
from_scorer = ["boolean", "It was logged with a calibrated confidence, as the scorer does."]
forced = ["boolean", "The scorer forced its review, whatever the score."]
signal_names = ["text", "Its signals' names, as a JSON array."]
signal_values = ["numbers", "Their values."]
'''


#: This many of the newest day's decisions are always taken, to show which formula is in force.
_NEWEST = 50


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the sample on which weights are fitted."""
    sizes = inputs.by_number(
        "scoring_activity",
        "label_count",
        "label_weight",
        "record_decisions",
        "last_day",
        "last_day_decisions",
    ).hstack(inputs.by_number("sample_quotas", "quota"))
    quota = pl.col("quota")
    rates = sizes.select(
        pl.col("last_day").to_physical(),
        # Drawing in proportion to weight leaves a sample of nearly equal weights.
        per_weight=pl.when(pl.col("label_count") > quota)
        .then(quota / pl.col("label_weight"))
        .otherwise(1e18),
        any_row=quota / 2 / pl.col("record_decisions"),
        newest=_NEWEST / pl.col("last_day_decisions"),
    )
    rows = inputs.frame("record_decisions")
    group = rows["group"].to_numpy().astype(np.int64)
    last_day, per_weight, any_row, newest = (column.to_numpy() for column in rates)
    chance = per_weight.take(group)
    chance *= rows["weight"].to_numpy()
    np.maximum(chance, any_row.take(group), out=chance)
    day = inputs.frame("decisions")["day"].to_physical().to_numpy().take(rows["row"].to_numpy())
    latest = np.flatnonzero(day == last_day.take(group))
    chance[latest] = np.maximum(chance[latest], newest[group[latest]])
    return _draw(inputs, chance)


def _draw(inputs: Inputs, chance: Floats) -> pl.DataFrame:
    """Return the record's decisions whose lot is under their `chance`, by group and oldest first.

    A decision keeps its lot, so a larger chance only adds to a sample.
    """
    rows, decisions = inputs.frame("record_decisions"), inputs.frame("decisions")
    lot = decisions["lot"].to_numpy().take(rows["row"].to_numpy())
    taken = np.flatnonzero((lot >> 32) < chance * 2**32)
    taken = taken.take(order_by(decisions["turn"][rows["row"][taken]]))
    share, rows = pl.Series(np.minimum(chance.take(taken), 1)), rows[taken]
    logged = decisions.select(
        "decided_at", "profile_version", "score", "claimed", "from_scorer", "forced", "^signal_.*$"
    )
    drawn = logged[rows["row"]].hstack(
        rows.select(
            *("group", "correct", "settled", "shuffle"),
            position=pl.lit(pl.Series(taken)),
            item=pl.col("item").fill_null(decisions["turn"][rows["row"]]),
            weight=pl.when(pl.col("correct").is_not_null()).then(pl.col("weight") / share),
            stands_for=1 / share,
        )
    )
    return inputs.named(drawn)
