"""The sampled decisions whose scores are made again from their signals."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Floats, summable
from ledger_calibration.weights.replay import (
    across_review_rates,
    cross_fitted,
    score_levels,
    without_noise,
)
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.scoring.formula import Formula
from ledger_pipelines.models.scoring.plans import GroupPlan, read_plans
from ledger_pipelines.models.scoring.record_decisions import with_scores
from ledger_pipelines.models.scoring.samples import Sample, read_samples
from ledger_pipelines.models.verdicts.picking import rows_at

SPEC = '''
description = """One row per formula and sampled decision, where the scores as logged will not do. It has
the columns of `record_decisions`. Decisions whose review is forced are left out."""
inputs = ["signal_sample", "scoring_plans", "record_decisions", "decisions"]
keep = "internal"
by_shard = true
row_level = true

[columns]
shipped = ["boolean", "The formula is one that the profile ships in place of the one in force."]
score = ["fraction", "The score that it gives."]
score_rank = ["integer", "A number for each group, formula and score, which rises with the score."]
level = ["integer", "The same within a group, with neighbouring scores merged."]
weight = ["number", "The decisions that its verdict stands for."]
holdout = ["boolean", "It comes after the earlier labels."]
'''

#: Scores are merged into levels of about ten decisions, within these bounds.
_FEWEST_LEVELS, _MOST_LEVELS = 64, 250
_COLUMNS = pl.Schema(
    {
        "position": pl.UInt32,
        "shipped": pl.Boolean,
        "score": pl.Float64,
        "score_rank": pl.UInt32,
        "level": pl.Int16,
        "weight": pl.Float64,
        "holdout": pl.Boolean,
    }
)


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the replayed decisions of the groups that need a replay."""
    plans, holdout_share = read_plans(inputs), inputs.config.calibration.holdout_share
    parts, ranks = [], 0
    for key, sample in chain.from_iterable(read_samples(inputs.frame("signal_sample"))):
        for shipped, rows, score in replays(sample, plans[key]) if plans[key].refits else ():
            if len(rows):
                rank, *others = _replayed(rows, score, plans[key], holdout_share)
                parts.append(
                    [rows.position, np.full(len(rows), shipped), score, ranks + rank, *others]
                )
                ranks += int(rank.max()) + 1
    columns = [np.concatenate(each) for each in zip(*parts, strict=True)]
    found = (
        pl.DataFrame(columns, _COLUMNS.names(), orient="col").cast(_COLUMNS)
        if parts
        else _COLUMNS.to_frame()
    )
    record = with_scores(inputs, rows_at(inputs.frame("record_decisions"), found["position"]))
    return record.with_columns(found.drop("position").get_columns())


def replays(sample: Sample, plan: GroupPlan) -> Iterator[tuple[bool, Sample, Floats]]:
    """Yield for each formula to replay whether it is new, the usable decisions, and their scores."""
    usable = ~sample.forced
    if plan.usable_since is not None:
        usable &= sample.decided_at >= plan.usable_since
    sample = sample.without(plan.retired).where(usable)
    if plan.rescores_in_force and plan.in_force is not None:
        yield False, *_rescored(sample, plan.in_force, plan)
    else:
        claimed = sample.claimed
        yield False, claimed, claimed.claim
    if plan.changes_formula and plan.shipped is not None:
        rows, score = _rescored(sample, plan.shipped, plan)
        if plan.review is not None and plan.review.folds:
            blind = np.choose(rows.fold, [formula.scores(rows) for formula in plan.review.folds])
            score = cross_fitted(score, rows.fold, blind)
        yield True, rows, score


def _rescored(sample: Sample, formula: Formula, plan: GroupPlan) -> tuple[Sample, Floats]:
    """Return the decisions that the formula can score, and their rounded scores."""
    learned = formula.learned
    if learned is None:
        sample = sample.without(plan.unbounded)
    score = formula.scores(sample)
    rows, score = sample.where(~np.isnan(score)), without_noise(score[~np.isnan(score)])
    if learned is not None:
        score = cross_fitted(score, learned.fold_of(rows), learned.blind_scores(rows))
    return rows, score


def _replayed(
    rows: Sample, score: Floats, plan: GroupPlan, holdout_share: float
) -> list[NDArray[Any]]:
    """Return one group's columns from `score_rank` on, for one formula."""
    weight = rows.weight
    if plan.several_profiles:
        weight = across_review_rates(score, weight, rows.stands_for, rows.version)
    rank, level = score_levels(score, min(max(len(rows) // 10, _FEWEST_LEVELS), _MOST_LEVELS))
    items = np.append(-1, np.sort(rows.item[weight > 0]))
    holdout = rows.item > items[round((len(items) - 1) * (1 - holdout_share))]
    return [rank, level, summable(weight), holdout]
