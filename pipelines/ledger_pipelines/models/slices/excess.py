"""Tests whether the decisions that share a value err more than others do at the same scores."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Floats, Ints, ratio
from ledger_calibration.assessment.discoveries import excess_error_p_values
from ledger_calibration.evidence.tallies import effective_size
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import Inputs

#: These begin the names of the joined decisions' slices: as logged, and as the config names them.
SLICE = "slice:"
DECLARED = f"{SLICE}\x1f"

#: The chance of flagging any value of a group that has no bad one.
_LEVEL = 0.02
#: A flagged value's odds of an error are at least this many times the others'.
_LEAST_ODDS = 1.5
#: Scores count as the same within bands this wide on the logit.
_BAND = 0.5


def slice_fields(inputs: Inputs) -> Iterator[tuple[str, pl.Series]]:
    """Yield each slice field with its value for each joined decision, as an enum."""
    decisions, declared = inputs.frame("decisions"), inputs.config.group_setting
    columns = [name for name in decisions.columns if name.startswith(SLICE)]
    for field in sorted({name.removeprefix(DECLARED).removeprefix(SLICE) for name in columns}):
        values = decisions.get_column(SLICE + field, default=None)
        if DECLARED + field in columns:
            groups = inputs.frame("group_names").rows()
            applies = pl.Series([field in (declared("slices", *g) or ()) for g in groups])
            own = decisions[DECLARED + field].set(~applies[decisions["group"]], None)
            if values is not None:
                names = pl.concat(
                    [each.unique().drop_nulls().cast(pl.String) for each in (values, own)]
                )
                both = pl.Enum(names.unique().sort())
                own = values.cast(pl.String).cast(both).fill_null(own.cast(pl.String).cast(both))
            values = own
        assert values is not None
        yield field, values


def labels_of(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the labelled ones of these weighted decisions, each with its band of scores."""
    score = pl.col("score").clip(1e-4, 1 - 1e-4)
    band = ((score / (1 - score)).log() / _BAND).floor().cast(pl.Int8)
    labels = rows.select(
        "row", "group", "item", "weight", "score", "claimed", wrong=~pl.col("sample_correct")
    )
    labels = labels.filter(rows["labelled"] & rows["in_record"])
    return labels.with_columns(band=Cells(labels, "group", band).index)


def excess(inputs: Inputs, labels: pl.DataFrame, values: pl.Series) -> pl.DataFrame:
    """Return for each group and value its error rate, the others' at its scores, and a p-value.

    `values` has an entry for each label. The test is binomial, against the rate of all of the
    group's labels in the same bands, on the value's effective size.
    """
    labels = labels.with_columns(value=values)
    weight, wrong = labels["weight"].to_numpy(), labels["wrong"].to_numpy()
    claiming = weight * labels["claimed"].to_numpy()
    parts = Cells(labels, "band", "value")
    own = {"weight": parts.sum(weight), "errors": parts.sum(weight * wrong)}
    band = parts.keys["band"].to_numpy()
    whole = {
        name: np.bincount(band, sums).astype(np.float64).take(band) for name, sums in own.items()
    }
    pooled = ratio(whole["errors"], whole["weight"])
    others = ratio(whole["errors"] - own["errors"], whole["weight"] - own["weight"])
    sums = parts.keys.with_columns(
        labels["group"][parts.member],
        **own,
        count=parts.count(),
        weight_sq=parts.sum(weight * weight),
        errors_sq=parts.sum(weight * weight * wrong),
        claimed=parts.exact_sum(claiming * labels["score"].to_numpy()),
        claiming=parts.sum(claiming),
        pooled=own["weight"] * pooled,
        expected=own["weight"] * np.where(np.isnan(others), pooled, others),
    )
    cells = Cells(sums, "group", "value")
    total = {name: cells.sum(name) for name in sums.columns[3:]}
    size = effective_size(*(total[k] for k in ("weight", "errors", "weight_sq", "errors_sq")))
    shared = _shared(inputs, labels, cells.index.take(parts.index), len(size))
    size = size / (1 + size * ratio(shared, total["weight"] ** 2, 0.0))
    rate, pooled, expected = (
        np.clip(total[name] / total["weight"], 0, 1).round(9)
        for name in ("errors", "pooled", "expected")
    )
    return cells.keys.with_columns(
        graded_count=total["count"].astype(np.int64),
        effective_count=size.round(6),
        error_rate=rate,
        expected_error_rate=expected,
        mean_confidence=pl.Series(
            ratio(total["claimed"], total["claiming"]).clip(0, 1).round(9), nan_to_null=True
        ),
        excess_errors=((rate - expected) * total["weight"]).round(6),
        p_value=excess_error_p_values(size, rate, pooled),
    ).filter(pl.col("value").is_not_null())


def is_flagged() -> pl.Expr:
    """Return which rows of `excess` stand out, with Bonferroni's correction over each group's."""
    rate, expected = pl.col("error_rate"), pl.col("expected_error_rate")
    # A value with one or two labels cannot stand out, so it is no test.
    tests = (pl.col("graded_count") > 2).sum().over("group").clip(1)
    clear = (pl.col("p_value") * tests <= _LEVEL) & (pl.col("graded_count") > 2)
    return clear & (rate * (1 - expected) >= _LEAST_ODDS * expected * (1 - rate))


def _shared(inputs: Inputs, labels: pl.DataFrame, cell: Ints, size: int) -> Floats:
    """Return what each cell adds to its sum of squared weights by having items of its own."""
    rows = labels.select("group", "item", "weight", cell=cell).drop_nulls("item")
    if rows.is_empty():
        return np.zeros(size)
    items, weight = Cells(rows, "item", "cell"), rows["weight"].to_numpy()
    found = inputs.by_number("group_items", "item_correlation").to_series().fill_null(1)
    pairs = items.sum(weight) ** 2 - items.sum(weight * weight)
    correlation = found[rows["group"][items.member]].to_numpy()
    return np.bincount(items.keys["cell"].to_numpy(), correlation * pairs, size).astype(np.float64)
