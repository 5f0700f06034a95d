"""Tells which sampled verdicts were scored alike, from the profiles that they name."""

from collections import defaultdict

import msgspec
import polars as pl

from confidence_ledger.profile import is_stale
from ledger_pipelines.models.day import midnight
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.scoring.formula import Formula, same_scale

# The historical accuracy changes nightly. It makes a new formula once it has moved scores this far.
_SCORE_SHIFT = 0.01
# The scorer's default, with no history, also stands for a profile that is not stored.
_DEFAULT = Formula(None, 0.0, fills_history=True)
_USES = """
select group_key, day, profile_version, definition, last_outcome_on, stale_after_days
from (
    select distinct group_key, day, profile_version
    from sampled_verdicts
    semi join (from profile_formulas join group_names using (agent_id, task_type)) using (group_key)
)
join group_names using (group_key)
left join profile_formulas using (agent_id, task_type, profile_version)
order by day, profile_version
"""


def numbered_formulas(inputs: Inputs) -> pl.DataFrame:
    """Return the `formula` that scored each group's decisions on each day, under each profile.

    A group's formulas are numbered from 0 in order of first use. One that names no stored profile
    has no rows.
    """
    uses, met = inputs.query(_USES), defaultdict[int, list[Formula]](list)
    decode, numbers = msgspec.json.Decoder(Formula).decode, []
    for group, day, _, definition, last, stale_after in uses.iter_rows():
        formula, known = decode(definition) if definition else _DEFAULT, met[group]
        # A stale record adds no history to the score.
        if formula.history is not None and is_stale(midnight(last), stale_after, midnight(day)):
            formula = formula.filling(None)
        number = next(
            (n for n, each in enumerate(known) if _scores_alike(each, formula)), len(known)
        )
        if number == len(known):
            known.append(formula)
        numbers.append(number)
    return uses.with_columns(formula=pl.Series(numbers, dtype=pl.Int16))


def _scores_alike(one: Formula, other: Formula) -> bool:
    """Return whether two formulas give so nearly the same scores that they count as one."""
    moved = abs((one.history or 0) - (other.history or 0))
    return same_scale(one, other) and one.history_share * moved <= _SCORE_SHIFT
