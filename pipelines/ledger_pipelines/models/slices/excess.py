"""Reads the slices of decisions, and tests whether those with one value err more than the rest."""

import polars as pl

from ledger_calibration.arrays.segments import ratio
from ledger_calibration.assessment.discoveries import binomial_tail
from ledger_calibration.evidence.tallies import effective_size
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.queries import stored_query

#: These begin the names of the joined decisions' slices: as logged, and as the config names them.
SLICE = "slice:"
DECLARED = f"{SLICE}\x1f"

#: The chance of flagging any value of a group that has no bad one.
_LEVEL = 0.02
#: A flagged value's odds of an error are at least this many times the others'.
_LEAST_ODDS = 1.5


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
