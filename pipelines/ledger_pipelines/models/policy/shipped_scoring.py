"""What the profile says of each group's scores. The profile, advice, alerts and report read it."""

import json

import msgspec
import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import starts_of
from ledger_calibration.calibrators.familiarity import earned_ranges
from ledger_pipelines.config import Config
from ledger_pipelines.models.calibration.calibrators import fit_chosen
from ledger_pipelines.models.calibration.curve_arrays import as_curves
from ledger_pipelines.models.chunks import Key, keyed
from ledger_pipelines.models.inputs import GROUP, Inputs, group_index
from ledger_pipelines.models.scoring.formula import Formula
from ledger_pipelines.models.scoring.plans import GroupPlan, read_plans
from ledger_pipelines.schema import UNSTATED_SCORE

SPEC = '''
description = """One row per group: the weights, calibrator and floors that the profile ships. Where those
weights make a new kind of score, a second row serves the callers who go on passing their own."""
inputs = ["scoring_plans", "calibrators", "reliability_curves", "replayed_curves", "certificates", "slice_errors"]
key = ["agent_id", "task_type", "score"]
keep = "latest"

[columns]
agent_id = "shared"
task_type = "shared"
score = ["text", "`shipped` for the score that the profile makes; `as_logged` for the old one, where it differs."]
weights = ["text", "The group's own signal weights, as a JSON object; null where the config's or the default apply."]
learned = ["text", "The learned score that takes their place, as a JSON object; null where there is none."]
signal_ranges = ["text", "The lowest and highest value of each signal for which that score is trusted, as a JSON object."]
formula_in_force = ["text", "The weights and history behind the `as_logged` score, as a JSON object."]
historical_accuracy = ["fraction", "The accuracy that the scorer adds as a signal; null until trust is earned."]
scored_from = ["text", "`signals`, or `raw` where no weights reproduce the claims."]
own_history = ["boolean", "Callers give their own historical accuracy, which the scorer leaves alone."]
method = ["text", "The calibrator."]
knots_x = ["numbers", "Its raw scores, rising."]
knots_y = ["numbers", "The probability at each."]
refitted = ["boolean", "It was fitted on replayed scores, so it is not the map in `calibrators`."]
graded_count = ["count", "Verdicts that it was fitted on."]
gap = ["number", "Their accuracy less their mean score."]
holdout_count = ["count", "The latest of them, on which it was chosen."]
holdout_log_loss = ["number", "Its log loss on those, when fitted without them."]
holdout_gain = ["number", "The log loss per held-out decision that it saved."]
gain_scope = ["text", "Whose held-out decisions showed that gain: `group`, `task` or `agent`."]
earned_ranges = ["numbers", "The lower and upper ends, in turn, of the ranges of scores that the record vouches for."]
zones = ["texts", "The zones with a tolerance."]
floors = ["numbers", "The floor of each; null where it is closed."]
floor_labels_needed = ["numbers", "About how many more labels would open each."]
blocks = ["texts", "What keeps each closed, as in `zone_thresholds.blocked_by`, with commas between."]
review_plan = ["numbers", "Under `reviews_per_day`: a score, the chance of review under it and from it up, and the chance for a version with no record."]
held_slices = ["text", "The slices that go to review, as a JSON array of `field` and `value`; null if none. The floors above hold for the rest."]
all_traffic_floors = ["numbers", "Where slices are held, the floors for a caller who does not give them: all null, since such calls are held."]
all_traffic_blocks = ["texts", "Where slices are held, `slice` for each zone."]
signals = ["texts", "The signals in the record; null where it has none."]
may_lack = ["text", "The sets of those that enough graded decisions lacked together, as a JSON array of arrays."]
raw_unknown = ["boolean", "The scorer made the record from signals, so it holds a score that is given raw."]
profile_version = ["text", "The stored profile that the group's newest decision names."]
calibrator_in_force = ["boolean", "That profile already gives it a calibrator other than identity."]
'''

_CALIBRATOR = (
    *("method", "knots_x", "knots_y", "graded_count", "gap"),
    *("holdout_count", "holdout_log_loss", "holdout_gain", "gain_scope"),
)


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's row for the score that ships, and for the old score where it differs."""
    plans, config = read_plans(inputs), inputs.config
    chosen = inputs.frame("calibrators").filter("chosen").select(*GROUP, *_CALIBRATOR)
    logged = chosen.with_columns(
        earned_ranges=_earned_ranges(chosen, inputs.frame("reliability_curves"), config),
        refitted=False,
    )
    logged = _with_unstated(logged, plans)
    refits = {key: plan for key, plan in plans.items() if plan.refits}
    shipped = logged.filter([key not in refits for key in plans])
    if refits:
        shipped = pl.concat([shipped, _refitted(inputs, refits)], how="diagonal_relaxed")
    zones = inputs.frame("certificates").filter("is_own")
    rows = [_with_floors(shipped, zones, "shipped")]
    # Callers who go on passing their own raw score must not get the new formula's floors.
    if changing := {key: plan for key, plan in plans.items() if plan.changes_scale}:
        old = logged.filter([key in changing for key in plans])
        rows.append(_with_floors(old, zones, "as_logged"))
    slices = pl.struct("field", "value").struct.json_encode().str.join(",")
    held = (
        inputs.frame("slice_errors")
        .filter("held")
        .group_by(GROUP)
        .agg(held_slices="[" + slices + "]")
    )
    found = pl.concat(rows, how="diagonal_relaxed").join(_formulas(plans), on=GROUP)
    each_zone = pl.when(pl.col("held_slices").is_not_null()).then("zones").list
    return found.join(held, on=GROUP, how="left").with_columns(
        all_traffic_floors=each_zone.eval(pl.when(pl.element().is_null()).then(0.0)),
        all_traffic_blocks=each_zone.eval(
            pl.when(pl.element().is_not_null()).then(pl.lit("slice"))
        ),
    )


def _with_unstated(groups: pl.DataFrame, plans: dict[Key, GroupPlan]) -> pl.DataFrame:
    """Return the groups, with the one score of each that states none standing for its accuracy."""
    accuracy = [None if plan.known_signals else plan.history for plan in plans.values()]
    flat = pl.concat_list([pl.lit(pl.Series(accuracy, dtype=pl.Float64))] * 2)
    unstated = pl.when(pl.col("graded_count").fill_null(0) == 0, flat.list.first().is_not_null())
    return groups.with_columns(
        knots_y=unstated.then(flat).otherwise("knots_y"),
        method=unstated.then(pl.lit("isotonic")).otherwise("method"),
        earned_ranges=unstated.then(pl.lit([UNSTATED_SCORE] * 2)).otherwise("earned_ranges"),
    )


def _formulas(plans: dict[Key, GroupPlan]) -> pl.DataFrame:
    """Return how the profile has each group make its score."""
    return pl.DataFrame(
        [
            (
                *key,
                None if plan.own_weights is None else json.dumps(plan.own_weights),
                json.dumps(learned) if (learned := _learned(plan.shipped)) else None,
                json.dumps(plan.ranges) if plan.ranges else None,
                json.dumps(_formula_in_force(plan)),
                "raw" if plan.shipped is None else "signals",
                plan.profile_version,
                plan.history,
                plan.shipped is not None and not (plan.shipped.fills_history or learned),
                plan.calibrates,
                plan.raw_unknown,
                plan.known_signals or None,
                json.dumps(plan.may_lack),
            )
            for key, plan in plans.items()
        ],
        schema={
            **dict.fromkeys([*GROUP, "weights", "learned", "signal_ranges"], pl.String),
            **dict.fromkeys(["formula_in_force", "scored_from", "profile_version"], pl.String),
            "historical_accuracy": pl.Float64,
            **dict.fromkeys(["own_history", "calibrator_in_force", "raw_unknown"], pl.Boolean),
            "signals": pl.List(pl.String),
            "may_lack": pl.String,
        },
        orient="row",
    )


def _learned(formula: Formula | None) -> object:
    """Return a formula's learned score in plain types, or None if it has none."""
    return msgspec.to_builtins(formula and formula.learned)


def _formula_in_force(plan: GroupPlan) -> dict[str, object]:
    """Return how the group's scores are made now, by the profile's names for the parts."""
    if (formula := plan.in_force) is None:
        return {"scored_from": "raw"} | dict.fromkeys(["weights", "learned", "historical_accuracy"])
    return {
        "scored_from": "signals",
        "weights": formula.weights,
        "learned": _learned(formula),
        "historical_accuracy": formula.history,
        "history_weight": formula.history_weight,
    }


def _with_floors(groups: pl.DataFrame, zones: pl.DataFrame, score: str) -> pl.DataFrame:
    """Return the groups with their zones' floors on one kind of score, as lists."""
    floors = (
        zones.filter(score=score)
        .group_by(GROUP)
        .agg(
            zones="zone",
            floor_labels_needed="labels_needed",
            floors="certified_floor",
            review_plan=pl.col("review_plan").filter("is_top").first(),
            blocks=pl.col("blocked_by").list.join(","),
        )
    )
    return groups.join(floors, on=GROUP, how="left").with_columns(score=pl.lit(score))


def _refitted(inputs: Inputs, plans: dict[Key, GroupPlan]) -> pl.DataFrame:
    """Return these groups' calibrators and earned ranges, from their replayed scores."""
    groups = keyed(list(plans), np.arange(len(plans)))
    formulas = pl.Series(
        ["shipped" if each.changes_formula else "in_force" for each in plans.values()]
    )
    levels = inputs.frame("replayed_curves").join(
        groups.with_columns(formula=formulas), [*GROUP, "formula"], "semi", maintain_order="left"
    )
    train, holdout = as_curves(levels, groups, "train", "holdout")
    chosen = fit_chosen(groups, train, holdout, inputs.config)
    return chosen.select(*GROUP, *_CALIBRATOR).with_columns(
        earned_ranges=_earned_ranges(groups, levels, inputs.config), refitted=True
    )


def _earned_ranges(groups: pl.DataFrame, levels: pl.DataFrame, config: Config) -> pl.Series:
    """Return for each group the ends of the ranges of scores that have enough settled verdicts."""
    ranges = earned_ranges(
        starts_of(group_index(groups, levels), groups.height),
        levels["score"].to_numpy(),
        levels["settled_count"].cast(pl.Float64).to_numpy(),
        config.trust.nearby_radius,
        config.trust.min_nearby,
    )
    ends = [[end for pair in pairs for end in pair] for pairs in ranges]
    return pl.Series(ends, dtype=pl.List(pl.Float64))
