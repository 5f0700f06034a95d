"""The test of each slice, and which slices are held back."""

from collections import defaultdict

import polars as pl

from confidence_ledger.profile import slice_key
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.slices.excess import excess, is_flagged, labels_of, slice_fields
from ledger_pipelines.schema import ERASED_TOKEN

SPEC = """
description = "One row per group, slice field and value: the figures behind `slice_audit`."
inputs = ["weighted_decisions", "decisions", "group_names", "group_items"]
key = ["agent_id", "task_type", "field", "value"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
field = ["text", "As in `slice_audit`."]
value = ["text", "The same."]
decisions = "shared"
graded_count = "shared"
effective_count = "shared"
error_rate = ["fraction", "Its corrected error rate."]
expected_error_rate = ["fraction", "That of the group's other decisions at the same scores."]
mean_confidence = "shared"
excess_errors = ["number", "As in `slice_audit`."]
p_value = ["fraction", "The same."]
flagged = ["boolean", "The same."]
held = ["boolean", "As in `slice_audit`."]
untested = ["boolean", "As in `slice_audit`."]
held_under = ["fraction", "It is held under any tolerance below this."]
"""

_FIGURES = ("error_rate", "expected_error_rate", "mean_confidence", "excess_errors", "p_value")
#: A value is untested if it has fewer verdicts than this, and takes this share of the recent work,
_FEW_VERDICTS, _LARGE_SHARE = 30, 0.1
#: which is that of the latest days that hold this many decisions.
_RECENT_DECISIONS = 200


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return every value of every slice in each group's record, tested."""
    rows, fields = inputs.frame("weighted_decisions"), dict(slice_fields(inputs))
    record = rows.select("group", "row", "day").filter(rows["in_record"])
    labels = labels_of(rows if fields else rows.clear())
    empty = {"group": pl.UInt32, "field": pl.String, "value": pl.String, "decisions": pl.Int64}
    empty |= {"graded_count": pl.Int64, **dict.fromkeys(["effective_count", *_FIGURES], pl.Float64)}
    empty |= {"recent_share": pl.Float64, "always_new": pl.Boolean}
    tested = [pl.DataFrame(schema=empty)]
    for field, values in fields.items():
        counts = _traffic(record.with_columns(value=values[record["row"]]))
        counts = counts.with_columns(field=pl.lit(field)).drop_nulls("value")
        found = counts.join(
            excess(inputs, labels, values[labels["row"]]), ["group", "value"], "left"
        )
        tested.append(found.select(*empty).cast(pl.Schema(empty)))
    slices = pl.concat(tested).with_columns(pl.col("graded_count").fill_null(0))
    strictest = (
        pl.DataFrame(inputs.zone_setting("tolerance"), orient="row").fill_nan(None).min_horizontal()
    )
    graded = pl.col("graded_count")
    of_verdicts = graded / graded.sum().over("group", "field")
    slices = slices.with_columns(
        flagged=is_flagged().fill_null(False),
        untested=(graded < _FEW_VERDICTS)
        & (pl.col("recent_share") >= _LARGE_SHARE)
        & (of_verdicts.fill_nan(1) < pl.col("recent_share") / 2)
        & (graded.sum().over("group", "field") >= _FEW_VERDICTS)
        & ~pl.col("always_new"),
    )
    # Holding a slice that keeps every tolerance anyway would only cost reviews. An erased value
    # cannot be recognised by the scorer, so its decisions stay among those that are certified.
    slices = slices.with_columns(
        held_under=pl.when(pl.col("value").str.contains(f"^{ERASED_TOKEN}$"))
        .then(0.0)
        .when("untested")
        .then(1.0)
        .when("flagged")
        .then("error_rate")
        .otherwise(0.0)
    )
    held = pl.col("held_under") > strictest.gather(slices["group"])
    return inputs.named(slices.with_columns(held=held.fill_null(False)))


def _traffic(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each value's decisions and its share of recent work.

    A field is `always_new` if most of its earlier work had values that came and went, as a batch
    number does.
    """
    cells, count, day = Cells(rows, "group", "day", "value"), pl.col("count"), pl.col("day")
    days = cells.keys.with_columns(count=cells.count())
    later = count.cum_sum(reverse=True).over("group") - count
    recent = pl.col("recent")
    days = days.with_columns(later=later).with_columns(
        recent=pl.min("later").over("group", "day") < _RECENT_DECISIONS
    )
    values = days.group_by("group", "value").agg(
        decisions=count.sum(), lately=(count * recent).sum(), first=day.min(), last=day.max()
    )
    span = (pl.max("last") - pl.min("first")).over("group")
    earlier = pl.col("decisions") - pl.col("lately")
    passing = earlier * ((pl.col("last") - pl.col("first")) * 4 < span)
    return values.with_columns(
        recent_share=pl.col("lately") / pl.sum("lately").over("group"),
        always_new=2 * passing.sum().over("group") > earlier.sum().over("group"),
    )


def held_under(inputs: Inputs, rows: pl.DataFrame) -> pl.Series:
    """Return the tolerance under which each row's slices hold it back; 0 if they never do.

    Values are matched as the scorer matches them, and a row with no value could have the worst.
    """
    worst = pl.repeat(0.0, rows.height, eager=True)
    numbers = inputs.frame("group_names").with_row_index("group")
    held = inputs.frame("slice_errors").filter(pl.col("held_under") > 0).join(numbers, GROUP)
    for field, values in slice_fields(inputs) if held.height else ():
        limits = defaultdict[tuple[int, str | None], float](float)
        for group, value, limit in held.filter(field=field)["group", "value", "held_under"].rows():
            for key in ((group, slice_key(value)), (group, None)):
                limits[key] = max(limits[key], limit)
        cells = Cells(rows.select("group", value=values.gather(rows["row"])), "group", "value")
        found = [limits[group, value and slice_key(value)] for group, value in cells.keys.rows()]
        worst = pl.select(
            pl.max_horizontal(worst, pl.Series(found, dtype=pl.Float64)[cells.index])
        ).to_series()
    return worst
