"""The five calibrators of each group, and the one to use."""

import numpy as np
import polars as pl

from ledger_calibration.arrays.curves import Curves
from ledger_calibration.arrays.knots import Knots
from ledger_calibration.calibrators.choice import (
    METHODS,
    Calibrators,
    ChoicePolicy,
    fit_calibrators,
)
from ledger_calibration.calibrators.pooled import Pooling
from ledger_pipelines.config import Config
from ledger_pipelines.models.inputs import GROUP, Inputs

SPEC = """
description = '''One row per group and method: a map from the raw score, as logged, to a
probability. Interpolate linearly between its knots; it is flat beyond the ends. It is fitted on the
group's current record: since its baseline date, or since an open drift began.'''
inputs = ["reliability_curves", "historical_accuracy"]
key = ["agent_id", "task_type", "method"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
method = ["text", "`identity`, `temperature`, `isotonic`, `history_blend` or `pooled`."]
chosen = ["boolean", "The one to use; true once per group."]
trust_basis = "shared"
temperature = ["number", "For `temperature` only: what divides the logit, from 0.05 to 100."]
knots_x = ["numbers", "Raw scores, rising."]
knots_y = ["numbers", "The probability at each of `knots_x`."]
graded_count = ["count", "Verdicts that the map was fitted on."]
gap = ["number", "The accuracy of the fitted verdicts less their mean claim: negative when claims are too high."]
holdout_count = ["count", "The latest verdicts, which were held out to compare the methods."]
holdout_log_loss = ["number", "The log loss on the held-out verdicts, of the method fitted without them."]
holdout_gain = ["number", "The log loss per held-out decision that the chosen method saved."]
gain_scope = ["text", "Whose held-out decisions showed `holdout_gain`: `group`, `task` or `agent`."]
reason = "shared"
"""


_SUMS = ("count", "weight_sum", "weighted_correct", "weight_sq_sum")
_SAMPLES = {
    "window": ("graded_count", *_SUMS[1:]),
    "train": tuple(f"train_{name}" for name in _SUMS),
    "holdout": tuple(f"holdout_{name}" for name in _SUMS),
}


def choice_policy(config: Config) -> ChoicePolicy:
    """Return the config's settings for choosing a calibrator, as the core takes them."""
    policy = config.calibration
    return ChoicePolicy(
        level=policy.level,
        tolerance=policy.tolerance,
        negligible_gap=policy.negligible_gap,
        history_share=policy.history_share,
        nearby_radius=config.trust.nearby_radius,
        min_nearby=config.trust.min_nearby,
        pooling=Pooling(
            fleet_sd=policy.fleet_sd,
            task_sd=policy.task_sd,
            agent_sd=policy.agent_sd,
            group_sd=policy.group_sd,
            isotonic_labels=policy.isotonic_labels,
        ),
    )


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's five maps, fitted on its record's scores as they were logged."""
    groups = inputs.frame("historical_accuracy", *GROUP, "trust_basis", "reason")
    train, holdout = read_curves(inputs, groups, "train", "holdout")
    rows = _fit(groups, train, holdout, inputs.config)
    return rows.with_columns(
        temperature=pl.when(pl.col("method") == "temperature").then("temperature"),
        reason=pl.when(pl.col("graded_count") == 0)
        .then("reason")
        .when(pl.col("holdout_log_loss").is_nan())
        .then(pl.lit("it has too few verdicts to hold some out")),
    )


def fit_chosen(
    groups: pl.DataFrame, train: Curves, holdout: Curves, config: Config
) -> pl.DataFrame:
    """Return the row of each group's chosen method, in the order of `groups`."""
    return _fit(groups, train, holdout, config).filter("chosen").sort(GROUP)


def _fit(groups: pl.DataFrame, train: Curves, holdout: Curves, config: Config) -> pl.DataFrame:
    """Return a row for each group and method."""
    agent, task = ((groups[name].rank("dense") - 1).to_numpy().astype(np.int64) for name in GROUP)
    fits = fit_calibrators(train, holdout, agent, task, choice_policy(config))

    held_out = holdout.sum(holdout.count)
    groups = groups.with_columns(
        graded_count=train.sum(train.count) + held_out, holdout_count=held_out, gap=fits.gap
    )
    rows = pl.concat(groups.with_columns(**_columns(fits, method)) for method in METHODS)
    return rows.with_columns(
        holdout_gain=pl.when("chosen").then("holdout_gain"),
        gain_scope=pl.when("chosen", pl.col("gain_scope") != "").then("gain_scope"),
    )


def _columns(fits: Calibrators, method: str) -> dict[str, pl.Series]:
    """Return the table's columns for one method, with a row for each group."""
    knots_x, knots_y = _as_lists(fits.maps[method])
    return {
        "method": pl.Series([method] * len(fits.method), dtype=pl.String),
        "chosen": pl.Series(fits.method == method),
        "temperature": pl.Series(fits.temperature),
        "knots_x": knots_x,
        "knots_y": knots_y,
        "holdout_log_loss": pl.Series(fits.holdout_log_loss[method]),
        "holdout_gain": pl.Series(fits.gain),
        "gain_scope": pl.Series(fits.gain_scope.tolist(), dtype=pl.String),
    }


def _as_lists(knots: Knots) -> tuple[pl.Series, pl.Series]:
    """Return each group's x and y knots as lists, which are null where it has no map."""
    lists = pl.DataFrame({"group": knots.group, "x": knots.x, "y": knots.y}).group_by("group").all()
    every = pl.DataFrame({"group": np.arange(len(knots.fitted))})
    found = every.join(lists, on="group", how="left", maintain_order="left")
    return found["x"], found["y"]


def read_curves(inputs: Inputs, groups: pl.DataFrame, *samples: str) -> list[Curves]:
    """Return the curves of each sample (`window`, `train` or `holdout`), on the same levels.

    They are numbered as `groups`, which must hold every group, in key order.
    """
    return as_curves(inputs.frame("reliability_curves"), groups, *samples)


def as_curves(levels: pl.DataFrame, groups: pl.DataFrame, *samples: str) -> list[Curves]:
    """Return each sample's curves from a table with the columns and key of `reliability_curves`."""
    sizes = groups.join(levels.group_by(GROUP).len(), on=GROUP, how="left", maintain_order="left")
    starts = np.append(0, sizes["len"].fill_null(0).cast(pl.Int64).cum_sum())
    columns = [name for sample in samples for name in _SAMPLES[sample]]
    levels = levels.select(pl.col("score", *columns).cast(pl.Float64))
    score = levels["score"].to_numpy()
    return [
        Curves(starts, score, *(levels[name].to_numpy() for name in _SAMPLES[sample]))
        for sample in samples
    ]
