"""Tells which sampled verdicts were scored alike, from the profiles that they name."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
import polars as pl

from confidence_ledger.profile import is_stale
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.day import midnight
from ledger_pipelines.models.drift.profile_formulas import RawFormula
from ledger_pipelines.models.inputs import GROUP, Inputs

SPEC = """
description = "One row per day, group and profile with sampled verdicts, in that order. If no profile is named, only the first day of each group."
inputs = ["sampled_verdicts", "group_names", "groups", "profile_formulas", "profiles"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
day = ["date", "The day of the decisions."]
profile_version = ["text", "The profile that they name."]
stored = ["boolean", "Whether the lake has that profile."]
formula = ["count", "What scored them. Each group's formulas are numbered from 0 in order of first use."]
definition = ["text", "The formula as JSON, where it is first used."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return which formula scored each group's decisions on each day, under each profile."""
    rows, met = inputs.frame("sampled_verdicts"), defaultdict[int, list[RawFormula]](list)
    if rows["profile_version"].null_count() == rows.height:
        # Only each group's first day can then be the first use of a formula.
        keys = rows.group_by("group").agg(pl.min("day"), pl.first("profile_version"))
    else:
        keys = _uses(rows).keys
    uses = inputs.named(keys).with_columns(pl.col("profile_version").cast(pl.String))
    versions = [each for each in uses["profile_version"].unique() if each in inputs.profiles]
    uses = uses.with_columns(stored=pl.col("profile_version").is_in(versions))
    formulas = _formulas(uses, inputs.frame("profile_formulas"))

    numbers, definitions = [], []
    for group, formula in zip(uses["group"], formulas, strict=True):
        known = met[group]
        number = next((n for n, each in enumerate(known) if each.is_like(formula)), len(known))
        numbers.append(number)
        definitions.append(msgspec.json.encode(formula).decode() if number == len(known) else None)
        if number == len(known):
            known.append(formula)
    return uses.with_columns(
        formula=pl.Series(numbers, dtype=pl.Int64),
        definition=pl.Series(definitions, dtype=pl.String),
    )


def formula_numbers(inputs: Inputs) -> pl.Series:
    """Return the formula of each row of `sampled_verdicts`."""
    rows, uses = inputs.frame("sampled_verdicts"), inputs.frame("drift_formulas")
    if rows["profile_version"].null_count() == rows.height:
        by_group = inputs.by_number("drift_formulas", "formula").to_series()
        return by_group.cast(pl.Int16)[rows["group"]]
    return uses["formula"].cast(pl.Int16)[_uses(rows).index]


def _uses(rows: pl.DataFrame) -> Cells:
    """Return the sampled verdicts numbered by day, group and profile, as this table's rows are."""
    return Cells(rows, "day", "group", "profile_version")


def _formulas(uses: pl.DataFrame, stored: pl.DataFrame) -> Iterator[RawFormula]:
    """Yield the formula of each day, group and profile. A stale record adds no history."""
    rows = uses.join(stored, on=[*GROUP, "profile_version"], how="left", maintain_order="left")
    decode = msgspec.json.Decoder(RawFormula).decode
    columns = "day", "definition", "last_outcome_on", "stale_after_days"
    for day, definition, last, stale_after in rows.select(columns).iter_rows():
        formula = decode(definition or "{}")
        if formula.history_share and is_stale(midnight(last), stale_after, midnight(day)):
            formula = RawFormula(formula.shares)
        yield formula
