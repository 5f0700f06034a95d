"""Which column says that decisions are about one item, and how alike their verdicts are."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio
from ledger_calibration.evidence import items
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.queries import stored_query
from ledger_pipelines.schema import ANSWER_NAME, KEY_NAME

SPEC = """
description = "One row per group whose graded decisions share items."
inputs = ["decisions", "outcomes", "known_outcomes", "group_names", "group_settings"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
item_column = ["text", "The column that was taken for the item."]
item_place = ["count", "The place of the item column among the spare columns of `decisions`, from 1."]
screened = ["boolean", "Nobody named the item column: it was found by how its verdicts cluster."]
item_count = ["count", "The items with two or more graded decisions."]
item_correlation = ["fraction", "How alike two verdicts on one item are."]
mean_item_size = ["number", "The graded decisions on a graded decision's item, on average."]
few_items_factor = ["number", "The factor on variances for resting on few items."]
dispersion = ["number", "How many graded decisions count as one."]
brief = ["boolean", "An item's decisions are made close together, and it does not recur."]
daily_dispersion = ["number", "How many graded decisions count as one in tests that compare days. It is 1 where the items are the days themselves."]
"""

#: Begins the names of the joined decisions' columns that may be items.
SPARE = "spare:"
_SUBJECTS = (
    "item|input|question|doc|document|conversation|session|thread|ticket|case|example|problem"
)
_ITEM_NAME = re.compile(rf"id|(.*[\W_])?({_SUBJECTS})[\W_]?(id|idx|key|no|number)", re.IGNORECASE)
#: A column that the config names beats `item_id`, which beats a name like it, which beats a find.
_DECLARED, _MAPPED, _NAMED, _FOUND = 4, 3, 2, 1
_DAY_MICROSECONDS = 86_400e6

_GROUPS = """
with logged as (
    select
        group_key,
        -- Where the log names its items, none is searched for, even if each has only one decision.
        2 * how_many(has_item) <= count(*) as unnamed,
        count(code) > 0 as repeats
    from (select group_key, has_item, coalesce(*columns('^spare:')) as code from decisions)
    group by all
)
select *, group_key in (select group_key from outcomes where shared) as shares
from group_names
join logged using (group_key)
join group_settings using (agent_id, task_type)
order by group_key
"""


@dataclass(frozen=True)
class _Graded:
    """Some of the window's verdicts, each less the mean error at its score."""

    rows: pl.DataFrame
    group: Ints
    residual: Floats
    #: For each group.
    count: Floats
    errors: Floats
    square_sum: Floats

    @classmethod
    def of(cls, rows: pl.DataFrame, n_groups: int) -> "_Graded":
        """Return the residuals of these graded decisions."""
        group, wrong = rows["group_key"].to_numpy().astype(np.int64), (~rows["correct"]).to_numpy()
        band = 20 * group + rows["score_band"].to_numpy()
        count, errors = (
            np.bincount(band, each, 20 * n_groups).astype(np.float64) for each in (None, wrong)
        )
        rate = ratio(errors, count, 0.0)
        totals = (each.reshape(-1, 20).sum(axis=1) for each in (count, errors, errors * (1 - rate)))
        return cls(rows, group, wrong - rate.take(band), *totals)


@dataclass(frozen=True)
class _Column:
    """One spare column's values among some verdicts."""

    clusters: items.Clusters
    #: For each value.
    group: Ints
    size: Floats
    #: For each group.
    close_in_time: Bools
    numeric: Bools


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the item column of each group that has one, and what its items cost."""
    names = inputs.query(_GROUPS)
    if not names["repeats"].any():
        return catalog.tables()["group_items"].schema.to_frame()
    rows = inputs.query(stored_query("item_verdicts"), candidates=names.filter("repeats"))
    graded = _Graded.of(rows, names.height)
    declared = names["declared_item"]
    best = names.with_columns(
        item_column=pl.lit(None, pl.String), standing=0, item_count=0.0, item_correlation=0.0
    ).with_columns(mean_item_size=1.0, few_items_factor=1.0, dispersion=1.0, brief=False)
    # SQL would take two names that differ only in case for one, so they are matched by their order.
    logged = [name.removeprefix(SPARE) for name in inputs.columns("decisions", SPARE)]
    columns = dict(zip(logged, rows.select(f"^{SPARE}(?s:.*)$").columns, strict=True))
    unnamed, shares = names["unnamed"].to_numpy(), names["shares"].to_numpy()
    compared = {name for each in inputs.config.sources for name in (each.match or "").split("=")}
    for name in sorted(columns, key=lambda name: (name == "input_id", -_standing(name), name)):
        is_answer = name in compared or ANSWER_NAME.fullmatch(name) or KEY_NAME.fullmatch(name)
        eligible = (_standing(name) > _FOUND) | (unnamed & (not is_answer))
        standing = np.where(
            (declared == name).fill_null(False),
            _DECLARED,
            _standing(name) * (declared.is_null().to_numpy() & eligible),
        )
        if name == "input_id":
            # Where verdicts are shared, the input stands as high as any item, and the costlier wins.
            standing = np.where(shares, np.maximum(best["standing"].to_numpy(), _NAMED), standing)
        open_to = (standing > 0) & (standing >= best["standing"].to_numpy())
        found = _measured(graded, columns[name], open_to, screening=standing == _FOUND)
        fits = np.where(
            standing == _FOUND,
            items.look_like_items(found.clusters, found.close_in_time, found.numeric),
            found.clusters.repeated > 0,
        )
        if not (fits := fits & open_to).any():
            continue
        correlation = _correlation(graded, found, columns[name], fits, standing == _FOUND)
        singles = graded.count - np.bincount(found.group, found.size, names.height)
        offer = names.with_columns(
            item_column=pl.lit(name),
            standing=standing.astype(np.int32),
            item_count=found.clusters.repeated,
            item_correlation=correlation,
            mean_item_size=found.clusters.mean_size,
            few_items_factor=items.few_items_factor(found.group, found.size, singles, correlation),
            dispersion=1 + correlation * (found.clusters.mean_size - 1),
            brief=found.close_in_time,
        )
        better = pl.Series(fits) & (
            (offer["standing"] > best["standing"]) | (offer["dispersion"] > best["dispersion"])
        )
        best = pl.DataFrame(
            [new.zip_with(better, old) for new, old in zip(offer, best, strict=True)]
        )
    # A change over time makes whole days alike, and must not be able to excuse itself by that.
    days = rows.group_by("group_key").agg(pl.col("day").n_unique().alias("days"))
    best = best.filter(pl.col("standing") > 0).join(days, on="group_key")
    are_days = (pl.col("standing") == _FOUND) & (pl.col("item_count") <= 2 * pl.col("days"))
    best = best.with_columns(
        item_place=pl.col("item_column").replace_strict(logged, range(1, len(logged) + 1)),
        screened=pl.col("standing") == _FOUND,
        daily_dispersion=pl.when(are_days, pl.col("brief")).then(1.0).otherwise("dispersion"),
    )
    return best.with_columns(pl.col(pl.Float64).round(6))


def is_named_like_item(name: str) -> bool:
    """Return whether a column's name says that it holds items, as `question_id` does."""
    return _standing(name) >= _NAMED


def _standing(name: str) -> int:
    """Return how strong a claim a column has to be the item, by its name alone."""
    return _MAPPED if name == "item_id" else _NAMED if _ITEM_NAME.fullmatch(name) else _FOUND


def _fillers(code: Ints, group: Ints, rows: Ints, among: Bools) -> Bools:
    """Return which of these rows have a value that fills too much of its group to be an item."""
    own = group.take(rows)
    filler: Bools = np.bincount(code).take(code) > items.FILLER_SHARE * np.bincount(group).take(own)
    return filler & among.take(own)


def _measured(graded: _Graded, column: str, groups: Bools, screening: Bools) -> _Column:
    """Return how the verdicts of the marked groups cluster by one column's values."""
    n_groups, codes = len(groups), graded.rows[column]
    rows = np.flatnonzero(codes.is_not_null().to_numpy() & groups.take(graded.group))
    code = codes[rows].to_numpy().astype(np.int64)
    real = ~_fillers(code, graded.group, rows, screening)
    rows, code = rows[real], code[real]
    size = np.bincount(code)
    used = np.flatnonzero(size)
    value = (np.cumsum(size > 0) - 1).take(code)
    group = np.zeros(len(used), dtype=np.int64)
    group[value] = graded.group.take(rows)
    clusters = items.measure_clusters(
        value, group, graded.residual.take(rows), graded.count, graded.square_sum
    )

    size = (size * (size > 1))[used]
    when = graded.rows["decided_at"].dt.epoch("us").to_numpy().take(rows) / _DAY_MICROSECONDS
    first, last = np.full(len(used), np.inf), np.full(len(used), -np.inf)
    np.minimum.at(first, value, when)
    np.maximum.at(last, value, when)
    span = np.full(n_groups, np.inf), np.full(n_groups, -np.inf)
    np.minimum.at(span[0], group, first)
    np.maximum.at(span[1], group, last)
    # A value is close together in time when it lasts under a day, and a small part of the whole.
    brief = last - first < np.minimum((span[1] - span[0])[group] / 10, 1)
    rows_in, brief_rows, numbers = (
        np.bincount(group, size * each, n_groups) for each in (1, brief, used % 2)
    )
    return _Column(
        clusters, group, size.astype(np.float64), brief_rows > rows_in / 2, numbers > rows_in / 2
    )


def _correlation(
    graded: _Graded, found: _Column, column: str, groups: Bools, screened: Bools
) -> Floats:
    """Return the correlation to allow for. A lenient judge hides it, so people's is measured too."""
    correlation = items.safe_correlation(found.clusters, graded.errors, graded.count)
    by_people = graded.rows.filter("by_person")
    if 0 < by_people.height < graded.rows.height:
        people = _Graded.of(by_people, len(groups))
        theirs = _measured(people, column, groups, screened).clusters
        measured = items.safe_correlation(theirs, people.errors, people.count) == theirs.correlation
        correlation = np.maximum(correlation, theirs.correlation * measured)
    return correlation
