"""The weight stage, from which every corrected figure takes its weights.

Doubtful decisions are reviewed more often than confident ones, so each usable verdict is weighted
to stand for the ungraded decisions of its stratum. The rules are in the queries that `compute`
names. Between them, the core finds the days and the scores that were reviewed at another rate.
"""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ledger_calibration.arrays.segments import starts_of
from ledger_calibration.evidence.coverage import stretches, unwatched_days
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.queries import stored_query

SPEC = """
description = "The window's decisions without abstentions, each with its stratum and weight."
inputs = ["decision_verdicts", "group_names", "groups", "group_settings", "resolution_lag", "drift_status", "verdict_sources", "group_items"]
keep = "internal"
by_shard = true
row_level = true

[columns]
in_record = ["boolean", "The decision is of the recorded version, since the baseline date, and since the change while drift is open."]
review_band = ["integer", "The logged review probability p as round(4 log2 p); -9999 for 0, and 1 when none is logged."]
unwatched = ["boolean", "The decision's day has far fewer labels than its review rates promise."]
population = ["integer", "A number for the decisions that share a group, a zone, a review rate, `in_record`, `unwatched` and `repeats_answer`."]
judged = ["integer", "Where people correct a judge, 1 if the judge passed the decision and 2 if it failed it; else 0."]
stretch = ["integer", "The first band of a stretch of evenly reviewed scores. With `population` and `judged`, it names a stratum."]
evidence = ["text", "The kind of evidence that the decision gives, as in `review_strata`."]
seen = ["boolean", "The decision's verdict is a person's."]
machine_passed = ["boolean", "The verdict of a machine that reports successes as well as errors."]
mature = ["boolean", "The decision is due, and old enough for its verdict to have come."]
settled = ["boolean", "The verdict is old enough to stand."]
labelled = ["boolean", "The verdict is in the corrected sample."]
stratum_weight = ["number", "The decisions that a verdict of this stratum and kind stands for; null when such verdicts are left out."]
settled_weight = ["number", "The decisions that such a verdict stands for when only settled verdicts count."]
weight = ["number", "The `stratum_weight` of a labelled decision, and 0 for any other."]
weight_sq = ["number", "The square of the weight, plus what sharing an item adds to a variance."]
stands_for = ["number", "The decisions that this one stands for once it is mature; 0 where no sample reaches it."]
unsampled = ["boolean", "The stratum has no usable verdict."]
unsettled = ["boolean", "The stratum has no usable verdict that has settled."]
assumed_random = ["boolean", "5% or more of the stratum went ungraded, and nothing shows that this was chance."]
owed = ["boolean", "No draw is logged, but the decision lies in a queue that people began and left."]
holdout = ["boolean", "The decision is among the latest of its record's labels, on which advice must prove itself."]
"""

_SCORE_BANDS, _JUDGE_VERDICTS = 20, 3

_ON_UNWATCHED_DAYS = """
select decision_key from classified
semi join (select group_key, unnest(zones) as zone, day from days) using (group_key, zone, day)
where mature and not undated
union all
select decision_key from classified where mature and awaits_sheet and review_drawn is null
"""


def compute(inputs: Inputs) -> pa.Table:
    """Return the window's answered decisions with their strata, weights and side of the holdout."""
    rows = inputs.query_as_arrow(stored_query("classified_decisions"))
    unwatched = inputs.query_as_arrow(
        _ON_UNWATCHED_DAYS, classified=rows, days=_thin_days(inputs, rows)
    )
    rows = rows.append_column(
        "unwatched", pc.is_in(rows["decision_key"], unwatched["decision_key"])
    )
    counts = _with_stretches(inputs.query(stored_query("stratum_counts"), classified=rows))
    strata = inputs.query_as_arrow(stored_query("stratum_weights"), stratum_counts=counts)
    return inputs.query_as_arrow(
        stored_query("decision_weights"), classified=rows, stratum_weights=strata
    )


def _thin_days(inputs: Inputs, rows: pa.Table) -> pl.DataFrame:
    """Return the rows of `daily_reviews` that have far fewer labels than were promised."""
    rates = pl.DataFrame(
        [
            (group, zone.name, zone.review_rate)
            for group, *names in inputs.frame("group_names", "group_key", *GROUP).rows()
            for zone in inputs.config.zones_of(*names)
        ],
        {"group_key": pl.Int64, "zone": pl.String, "review_rate": pl.Float64},
        orient="row",
    )
    days = inputs.query(stored_query("daily_reviews"), classified=rows, review_rates=rates)
    unwatched, _ = unwatched_days(
        starts_of(days["series"].to_numpy(), days["series"].n_unique()),
        *(days[name].to_physical().to_numpy() for name in ("day", "promised", "labels")),
    )
    return days.filter(unwatched)


def _with_stretches(counts: pl.DataFrame) -> pl.DataFrame:
    """Return the counts, each with the first band of its `stretch` of evenly reviewed scores."""
    series = (counts["population"] * _JUDGE_VERDICTS + counts["judged"]).to_numpy()
    place = series, counts["score_band"].to_numpy()
    decisions, labels = np.zeros((2, series.max(initial=0) + 1, _SCORE_BANDS))
    np.add.at(decisions, place, counts["gradable_count"].to_numpy())
    np.add.at(labels, place, counts["sampled_count"].to_numpy())
    return counts.with_columns(stretch=stretches(decisions, labels)[place].astype(np.int8))
