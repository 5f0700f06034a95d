"""The test of each slice, which slices are held back, and which spare columns behave as slices."""

from collections import defaultdict

import polars as pl

from confidence_ledger.profile import slice_key
from ledger_calibration.arrays.segments import ratio
from ledger_calibration.assessment.claims import binomial_tail
from ledger_calibration.evidence.tallies import effective_size
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.verdicts.group_items import SPARE
from ledger_pipelines.queries import stored_query
from ledger_pipelines.schema import ERASED_TOKEN, KEY_NAME

SPEC = '''
description = """One row per group, slice field and value: the figures behind `slice_audit`. A spare column's
values are here too if they stand out, for `slice_hints`."""
inputs = ["weighted_decisions", "decisions", "group_names", "group_items", "group_zones"]
key = ["agent_id", "task_type", "hinted", "field", "value"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
hinted = ["boolean", "The field is only a spare column, and this value would be flagged if it were a slice."]
field = ["text", "The name of the slice or spare column."]
value = ["text", "A slice's value as logged, or the code of a spare column's."]
decisions = "shared"
graded_count = "shared"
effective_count = "shared"
error_rate = ["fraction", "The value's corrected error rate."]
expected_error_rate = ["fraction", "The error rate of the group's other decisions at the same scores."]
mean_confidence = "shared"
excess_errors = ["number", "About how many more errors the value has than `expected_error_rate` would give."]
decision_share = ["fraction", "The value's corrected share of the decisions."]
error_share = ["fraction", "The value's corrected share of the errors."]
p_value = ["fraction", "The chance of so many errors if the value were like the rest."]
flagged = ["boolean", "The slice is clearly worse than the rest."]
untested = ["boolean", "The slice takes much of the recent work, and has hardly any verdict."]
held = ["boolean", "The scorer sends the slice to review."]
held_under = ["fraction", "The slice is held under any tolerance below this."]
'''

#: A spare column's values need this many labels each, on average, to be tested.
_LEAST_LABELS = 10
_RECORD = """select decision_key, group_key, day, item, weight, score, conf_bucket is not null as claimed,
    not sample_correct as wrong from weighted_decisions where in_record"""


#: These begin the names of the joined decisions' slices: as logged, and as the config names them.
SLICE = "slice:"
DECLARED = f"{SLICE}\x1f"

#: The chance of flagging any value of a group that has no bad one.
_LEVEL = 0.02
#: A flagged value's odds of an error are at least this many times the others'.
_LEAST_ODDS = 1.5


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return every value of every slice in each group's record, tested, and any hinted values."""
    found = catalog.tables()["slice_errors"].schema.to_frame()
    # An answer key is not known when the decision is made.
    spare = [
        name
        for column in inputs.columns("decisions", SPARE)
        if (name := column.removeprefix(SPARE)) not in ("decided_at", "id", "item_id")
        and not KEY_NAME.fullmatch(name)
    ]
    if not spare and not inputs.columns("decisions", SLICE):
        return found
    record = with_slices(inputs, inputs.query(_RECORD))
    labels, parts = record.filter(pl.col("weight") > 0), []
    if _fields(record):
        parts.append(slices := _tested_slices(inputs, record))
        labels = labels.filter(_limits(slices, labels) == 0)
    if tested := _tested_spare_columns(inputs, labels, spare):
        parts.append(pl.concat(tested).filter(stands_out()).with_columns(hinted=True))
    names = inputs.frame("group_names")
    found = pl.concat(
        [found, *(part.join(names, on="group_key") for part in parts)], how="diagonal_relaxed"
    )
    return found.with_columns(
        pl.col("hinted", "flagged", "untested", "held").fill_null(False),
        pl.col("graded_count", "held_under").fill_null(0),
    )


def held_under(inputs: Inputs, rows: pl.DataFrame) -> pl.Series:
    """Return the tolerance under which each row's slices hold it back; 0 if they never do."""
    held = inputs.frame("slice_errors").filter(pl.col("held_under") > 0)
    if held.is_empty():
        return pl.repeat(0.0, rows.height, eager=True)
    held = held.join(inputs.frame("group_names"), on=GROUP)
    return _limits(held, with_slices(inputs, rows.select("decision_key", "group_key")))


def _fields(rows: pl.DataFrame) -> list[str]:
    """Return the slice fields that `with_slices` gave these rows."""
    return [name.removeprefix(SLICE) for name in rows.columns if name.startswith(SLICE)]


def _with_value(rows: pl.DataFrame, value: pl.Expr) -> pl.DataFrame:
    """Return what a query needs of the record, with one field as its `value`."""
    return rows.select(
        "group_key", "day", "item", "weight", "score", "claimed", "wrong", value=value
    )


def _tested_slices(inputs: Inputs, record: pl.DataFrame) -> pl.DataFrame:
    """Return each value of each slice field with its test, and whether it is held."""
    tested = []
    for field in _fields(record):
        sliced = _with_value(record, pl.col(SLICE + field))
        traffic = inputs.query(stored_query("slice_traffic"), sliced=sliced)
        values = traffic.join(excess(inputs, sliced), on=["group_key", "value"], how="left")
        tested.append(values.with_columns(field=pl.lit(field)))
    strictest = inputs.query(
        """select group_key, min(tolerance) as tolerance
        from group_zones join group_names using (agent_id, task_type) group by all"""
    )
    # Holding a slice that keeps every tolerance anyway would only cost reviews. An erased value
    # cannot be recognised by the scorer, so its decisions stay among those that are certified.
    limit = (
        pl.when(pl.col("value").str.contains(f"^{ERASED_TOKEN}$"))
        .then(0.0)
        .when("untested")
        .then(1.0)
        .when("flagged")
        .then("error_rate")
        .otherwise(0.0)
    )
    slices = pl.concat(tested).with_columns(flagged=stands_out())
    return slices.join(strictest, on="group_key", how="left").with_columns(
        held_under=limit, held=limit > pl.col("tolerance")
    )


def _tested_spare_columns(
    inputs: Inputs, labels: pl.DataFrame, names: list[str]
) -> list[pl.DataFrame]:
    """Return the test of each spare column that has few enough values, where it is no slice."""
    labels, tested = with_columns(inputs, labels, [SPARE + name for name in names]), []
    for name in names:
        is_no_slice = pl.col(SLICE + name).is_null() if name in _fields(labels) else True
        sliced = _with_value(labels, pl.when(is_no_slice).then(SPARE + name))
        values = sliced["value"].drop_nulls()
        if 0 < _LEAST_LABELS * values.n_unique() <= len(values):
            tested.append(excess(inputs, sliced).with_columns(field=pl.lit(name)))
    return tested


def _limits(slices: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """Return the highest `held_under` among each row's slices.

    Values are matched as the scorer matches them, and a row with no value could have the worst.
    """
    worst = pl.repeat(0.0, rows.height, eager=True)
    for field in _fields(rows):
        held = slices.filter(pl.col("held_under") > 0, field=field)
        limits = defaultdict[tuple[int, str | None], float](float)
        for group, value, limit in held["group_key", "value", "held_under"].rows():
            for key in ((group, slice_key(value)), (group, None)):
                limits[key] = max(limits[key], limit)
        values = rows.select("group_key", value=SLICE + field)
        distinct = values.unique()
        found = [limits[group, value and slice_key(value)] for group, value in distinct.rows()]
        distinct = distinct.with_columns(limit=pl.Series(found, dtype=pl.Float64))
        values = values.join(
            distinct, values.columns, "left", nulls_equal=True, maintain_order="left"
        )
        worst = worst.clip(lower_bound=values["limit"])
    return worst


def with_columns(inputs: Inputs, rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Return the rows, in their order, with these columns of their decisions."""
    columns = inputs.frame("decisions", "decision_key", *names)
    return (
        rows.join(columns, on="decision_key", how="left", maintain_order="left") if names else rows
    )


def with_slices(inputs: Inputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows with a column `slice:NAME` of text for each slice field.

    A slice that the config declares for a group fills in where the decision logged none.
    """
    names, setting = inputs.columns("decisions", SLICE), inputs.config.group_setting
    rows = with_columns(inputs, rows, names).cast(dict.fromkeys(names, pl.String))
    groups = inputs.frame("group_names", "group_key", *GROUP).rows()
    for name in inputs.columns("decisions", DECLARED):
        field = name.removeprefix(DECLARED)
        declaring = [group for group, *key in groups if field in (setting("slices", *key) or ())]
        logged = pl.col(SLICE + field) if SLICE + field in names else None
        value = pl.coalesce(logged, pl.when(pl.col("group_key").is_in(declaring)).then(name))
        rows = rows.with_columns(value.alias(SLICE + field)).drop(name)
    return rows


def excess(inputs: Inputs, sliced: pl.DataFrame) -> pl.DataFrame:
    """Return for each group and `value` its error rate, the others' at its scores, and a p-value.

    The test is binomial, against the rate of all of the group's labels at the same scores, on the
    value's effective size.
    """
    sums = inputs.query(stored_query("slice_labels"), sliced=sliced)
    weights, errors, weight_sq, errors_sq, shared, rate, pooled = (
        sums.select(
            "weights",
            "errors",
            "weight_sq",
            "errors_sq",
            "shared",
            "error_rate",
            "pooled_error_rate",
        )
        .to_numpy()
        .T
    )
    size = effective_size(weights, errors, weight_sq, errors_sq)
    size /= 1 + size * ratio(shared, weights**2, 0.0)
    return sums.with_columns(
        effective_count=size.round(6), p_value=binomial_tail(size, rate, pooled)
    )


def stands_out() -> pl.Expr:
    """Return which rows of `excess` stand out, with Bonferroni's correction over each group's."""
    rate, expected = pl.col("error_rate"), pl.col("expected_error_rate")
    # A value with one or two labels cannot stand out, so it is no test.
    tests = (pl.col("graded_count") > 2).sum().over("group_key").clip(1)
    clear = (pl.col("p_value") * tests <= _LEVEL) & (pl.col("graded_count") > 2)
    return clear & (rate * (1 - expected) >= _LEAST_ODDS * expected * (1 - rate))
