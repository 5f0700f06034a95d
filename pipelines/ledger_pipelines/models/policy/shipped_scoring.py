"""What the profile says of each group's scores. The profile, advice, alerts and report read it."""

import numpy as np
import polars as pl

from ledger_calibration.calibrators.blend import earned_ranges
from ledger_pipelines.config import Config
from ledger_pipelines.models.calibration.calibrators import as_curves, fit_chosen
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.queries import stored_query
from ledger_pipelines.schema import UNSTATED_SCORE

SPEC = '''
description = """One row per group: the weights, calibrator and floors that the profile ships. Where those
weights make a new kind of score, a second row serves the callers who go on passing their own."""
inputs = ["scoring_plans", "calibrators", "reliability_curves", "certificates", "slice_errors"]
key = ["agent_id", "task_type", "score"]
keep = "latest"

[columns]
agent_id = "shared"
task_type = "shared"
score = ["text", "`shipped` for the score that the profile makes; `as_logged` for the old one, where it differs."]
weights = ["text", "The group's own signal weights, as a JSON object; null where the config's or the default apply."]
learned = ["text", "The learned score that takes the place of weights, as a JSON object; null where there is none."]
signal_ranges = ["text", "The lowest and highest value of each signal for which the learned score is trusted, as a JSON object."]
formula_in_force = ["text", "The weights and history behind the `as_logged` score, as a JSON object."]
historical_accuracy = ["fraction", "The accuracy that the scorer adds as a signal; null until trust is earned."]
scored_from = ["text", "`signals`, or `raw` where no weights reproduce the claims."]
own_history = ["boolean", "Callers give their own historical accuracy, which the scorer leaves alone."]
method = ["text", "The calibrator."]
knots_x = ["numbers", "The calibrator's raw scores, rising."]
knots_y = ["numbers", "The probability at each of `knots_x`."]
refitted = ["boolean", "The calibrator was fitted on replayed scores, so it is not the map in `calibrators`."]
graded_count = ["count", "Verdicts that the calibrator was fitted on."]
gap = ["number", "The accuracy of the calibrator's verdicts less their mean score."]
holdout_count = ["count", "The latest verdicts, on which the calibrator was chosen."]
holdout_log_loss = ["number", "The calibrator's log loss on the held-out verdicts, when fitted without them."]
holdout_gain = ["number", "The log loss per held-out decision that the calibrator saved."]
gain_scope = ["text", "Whose held-out decisions showed `holdout_gain`: `group`, `task` or `agent`."]
earned_ranges = ["numbers", "The lower and upper ends, in turn, of the ranges of scores that the record vouches for."]
zones = ["texts", "The zones with a tolerance."]
floors = ["numbers", "The floor of each of `zones`; null where it is closed."]
floor_labels_needed = ["numbers", "About how many more labels would open each of `zones`."]
blocks = ["texts", "What keeps each of `zones` closed, as in `zone_thresholds.blocked_by`, with commas between."]
review_plan = ["numbers", "Under `reviews_per_day`: a score, the chance of review under it and from it up, and the chance for a version with no record."]
held_slices = ["text", "The slices that go to review, as a JSON array of `field` and `value`; null if none. `floors` hold for the rest."]
all_traffic_floors = ["numbers", "Where slices are held, the floors for a caller who does not give them: all null, since such calls are held."]
all_traffic_blocks = ["texts", "Where slices are held, `slice` for each zone."]
signals = ["texts", "The signals in the record; null where it has none."]
may_lack = ["text", "The sets of signals that enough graded decisions lacked together, as a JSON array of arrays."]
raw_unknown = ["boolean", "The scorer made the record from signals, so it holds a score that is given raw."]
profile_version = ["text", "The stored profile that the group's newest decision names."]
calibrator_in_force = ["boolean", "The profile that decisions name already gives the group a calibrator other than identity."]
'''

_CALIBRATOR = (
    *("method", "knots_x", "knots_y", "graded_count", "gap"),
    *("holdout_count", "holdout_log_loss", "holdout_gain", "gain_scope"),
)


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's row for the score that ships, and for the old score where it differs."""
    config, chosen = inputs.config, inputs.frame("calibrators").filter("chosen")
    fitted = [_with_ranges(chosen, inputs.frame("reliability_curves"), config, refitted=False)]
    if (plans := inputs.frame("scoring_plans").filter("refitted")).height:
        groups = plans.select(GROUP)
        curves = plans.select(*GROUP, "replayed_curve").drop_nulls()
        levels = curves.explode("replayed_curve").unnest("replayed_curve")
        train, holdout = as_curves(levels, groups, "train", "holdout")
        chosen = fit_chosen(groups, train, holdout, config)
        fitted.append(_with_ranges(chosen, levels, config, refitted=True))
    return inputs.query(
        stored_query("shipped_scores"),
        fitted=pl.concat(fitted, how="vertical_relaxed"),
        unstated_score=UNSTATED_SCORE,
    )


def _with_ranges(
    chosen: pl.DataFrame, levels: pl.DataFrame, config: Config, *, refitted: bool
) -> pl.DataFrame:
    """Return the calibrators, with the ends of the ranges of scores that have enough settled verdicts."""
    groups = chosen.select(GROUP).with_row_index("number")
    levels = (
        levels.select(*GROUP, "score", "settled_count").join(groups, GROUP).sort("number", "score")
    )
    ranges = earned_ranges(
        levels["number"].to_numpy().searchsorted(np.arange(groups.height + 1)),
        levels["score"].to_numpy(),
        levels["settled_count"].cast(pl.Float64).to_numpy(),
        config.trust.nearby_radius,
        config.trust.min_nearby,
    )
    ends = pl.Series(
        [[end for pair in pairs for end in pair] for pairs in ranges], dtype=pl.List(pl.Float64)
    )
    return chosen.select(*GROUP, *_CALIBRATOR, earned_ranges=ends, refitted=refitted)
