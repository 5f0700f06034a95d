"""What became of each decision: whether it went ahead before any person had seen it."""

import polars as pl

from confidence_ledger import zones as scorer_zones
from ledger_pipelines.models.inputs import Inputs

AHEAD, REVIEWED, WAITING, REJECTED, UNPLACED = range(5)


def fate(inputs: Inputs, rows: pl.DataFrame) -> pl.Expr:
    """Return the fate of each kind of decision that `savings` counts; null if it is annulled."""
    config, drawn = inputs.config, pl.col("drawn_as_logged")
    ladder = [scorer_zones.Zone(z.name, z.floor, z.review_rate, z.tolerance) for z in config.zones]
    rejecting = [z for z in ladder if z.name in scorer_zones.rejecting_zones(ladder)]
    acting = [z for z in ladder if z.tolerance is not None]

    def among(zones: list[scorer_zones.Zone]) -> pl.Expr:
        names = pl.Series([zone.name for zone in zones], dtype=pl.String)
        return pl.col("zone").is_in(names.cast(rows.schema["zone"]).implode())

    undrawn = (~drawn).fill_null(False)
    # A logged draw says more of what happened than a zone that was only derived.
    rejected = among(rejecting) & ~(pl.col("zone_derived") & drawn.is_not_null())
    free = ~pl.col("forced") & ~rejected
    automated = free & among(acting)
    gives_sample = inputs.by_number("groups", "human_samples").to_series().fill_null(True)
    complains = ~gives_sample | ("human" in (config.verifiers.errors_only or ()))
    # A later sheet may draw what the log did not. Any other look at it came after the fact.
    sampled = pl.col("review_drawn")
    chosen = (~sampled).fill_null(complains[rows["group"]]) & ~_is_routine(inputs)
    by_person = pl.col("seen")
    # Under a budget, work that waits for a person is not all drawn.
    budgeted = inputs.group_setting("reviews_per_day").is_not_null()[rows["group"]]
    released = (free & undrawn & (automated | ~budgeted)) | (automated & drawn.is_null())
    # Agents act on the zone, so a spot check that is past its time has held nothing back.
    awaited = drawn & (~pl.col("mature") | pl.col("always_drawn"))
    return (
        pl.when(pl.col("evidence") == "void")
        .then(None)
        .when(released & (chosen | ~by_person))
        .then(AHEAD)
        .when(by_person)
        .then(REVIEWED)
        .when(automated & ~awaited.fill_null(False))
        .then(AHEAD)
        .when(rejected)
        .then(REJECTED)
        .when(among(ladder) | drawn | pl.col("forced"))
        .then(WAITING)
        .otherwise(UNPLACED)
        .cast(pl.Int8)
    )


def _is_routine(inputs: Inputs) -> pl.Expr:
    """Return whether people grade nearly all of a zone's undrawn work, and so pick none of it."""
    undrawn = pl.col("repeats") * (pl.col("mature") & ~pl.col("review_drawn"))
    every, seen, right = (
        each.sum().over("group", "zone")
        for each in (
            undrawn,
            undrawn * pl.col("seen"),
            undrawn * pl.col("seen") * pl.col("correct"),
        )
    )
    # Complaints alone can fill a thin zone, but they hold no successes.
    return (seen >= inputs.config.verifiers.complete_share * every) & (right > 1)
