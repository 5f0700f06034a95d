"""Lets a decision use the verdict and the draw of its **twin**: another decision on the same input."""

from dataclasses import replace
from datetime import date

import polars as pl

from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.sheets import lots


def with_shared_outcomes(inputs: Inputs) -> Inputs:
    """Return the inputs with the shared outcomes among the decisions' own, and three marks on each.

    A decision's own verdict stands over a shared one. A person's shared verdict is kept `beside_own`
    where a machine gave that, since people give the truth. One that was known before the version
    first ran `certifies` only if the config says that the version was not tuned on it.
    """
    own = inputs.frame("outcomes").with_columns(shared=False, beside_own=False, certifies=True)
    shared, known = inputs.frame("shared_outcomes"), pl.col("known_at") < inputs.day.cutoff
    if shared.height:
        has_own = pl.col("row").is_in(own.filter(known)["row"].implode())
        by_person = pl.col("verifier") == "human"
        has_persons = pl.col("row").is_in(own.filter(known, by_person)["row"].implode())
        group = inputs.frame("decisions")["group"][shared["row"]]
        untuned = inputs.group_setting("untuned").cast(pl.Boolean).fill_null(False)[group]
        early = pl.col("predates_version") | (
            pl.col("known_at").dt.date() < _baselines(inputs)[group]
        )
        shared = shared.with_columns(shared=True, beside_own=has_own, certifies=~early | untuned)
        shared = shared.filter(~has_own | (by_person & ~has_persons))
        own = pl.concat([shared.select(own.columns), own]).sort(
            "row", "verifier", maintain_order=True
        )
    return replace(inputs, tables={**inputs.tables, "outcomes": own})


def _baselines(inputs: Inputs) -> pl.Series:
    """Return each group's latest baseline date, which starts a version as a new name does."""
    past = [each for each in inputs.config.baselines if each.date <= inputs.as_of]
    return pl.Series(
        [
            max(
                (b.date for b in past if (b.agent_id, b.task_type or task) == (agent, task)),
                default=date.min,
            )
            for agent, task in inputs.frame("group_names").rows()
        ],
        dtype=pl.Date,
    )


def with_twins_draw(inputs: Inputs, decisions: pl.DataFrame) -> pl.DataFrame:
    """Return the decisions, with an earlier version's draw where nobody works through their own.

    A new version is sent to review whole. Beside the old one, only the inputs that the old one drew
    get a verdict, and those are a fair sample of the new one's work too.
    """
    if not decisions["twin_drawn"].is_not_null().any():
        return decisions
    unsampled = pl.col("twin_drawn").is_not_null() & (
        pl.col("review_probability").fill_null(1) == 1
    )
    graded = pl.col("graded").filter(unsampled).mean().over("group", "agent_version", "day")
    follows = unsampled & ~pl.col("forced") & (graded < 1)
    own_share = pl.col("graded_itself").filter(unsampled & ~pl.col("twin_drawn")).mean()
    follows &= (own_share.over("group", "agent_version", "day") < 0.5).fill_null(True)
    decisions, follows = decisions.with_columns(follows=follows), pl.col("follows")
    # Beyond the day's least chance a verdict adds little, so a changed answer is not asked for.
    least = pl.col("twin_probability").filter(follows).min().over("group", "agent_version", "day")
    lot = pl.Series(lots("thinning " + decisions["id"], inputs.config))
    drawn = pl.col("twin_drawn") & (lot * pl.col("twin_probability") < least).fill_null(True)
    return decisions.with_columns(
        review_drawn=pl.when(follows).then(drawn).otherwise("review_drawn"),
        review_probability=pl.when(follows).then(least).otherwise("review_probability"),
    )
