"""Tells which sampled verdicts were scored alike, from the profiles that they name."""

from collections import defaultdict

import msgspec
import polars as pl

from confidence_ledger.profile import is_stale
from ledger_pipelines.models.day import midnight
from ledger_pipelines.models.drift.profile_formulas import RawFormula
from ledger_pipelines.models.inputs import Inputs

_USES = """
select "group", day, profile_version, definition, last_outcome_on, stale_after_days
from (
    select distinct "group", day, profile_version
    from sampled_verdicts
    semi join (from profile_formulas join group_names using (agent_id, task_type)) using ("group")
)
join group_names using ("group")
left join profile_formulas using (agent_id, task_type, profile_version)
order by day, profile_version
"""


def numbered_formulas(inputs: Inputs) -> pl.DataFrame:
    """Return the `formula` that scored each group's decisions on each day, under each profile.

    A group's formulas are numbered from 0 in order of first use. One that names no stored profile
    has no rows.
    """
    uses, met = inputs.query(_USES), defaultdict[int, list[RawFormula]](list)
    decode, numbers = msgspec.json.Decoder(RawFormula).decode, []
    for group, day, _, definition, last, stale_after in uses.iter_rows():
        formula, known = decode(definition or "{}"), met[group]
        # A stale record adds no history to the score.
        if formula.history_share and is_stale(midnight(last), stale_after, midnight(day)):
            formula = RawFormula(formula.shares)
        number = next((n for n, each in enumerate(known) if each.is_like(formula)), len(known))
        if number == len(known):
            known.append(formula)
        numbers.append(number)
    return uses.with_columns(formula=pl.Series(numbers, dtype=pl.Int16))
