"""Each group's figures and series as JSON, thinned and rounded for the browser.

Every table is an object of equally long columns, with each group's rows together.
"""

import json
from collections.abc import Sequence

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.certificates import CHOICES
from ledger_pipelines.models.policy.rulings import REDUNDANT, TOO_MANY_ERRORS
from ledger_pipelines.outputs.answer import OBSTACLES, Choice
from ledger_pipelines.text import apart, command

# The file must stay mailable: about what it may take, and what a row and a group's charts do.
_BUDGET_BYTES, _ROW_BYTES, _CHART_BYTES, _LEAST_CHARTED = 8_000_000, 950, 7_000, 200
_MOST_DAYS, _MOST_STEPS, _MOST_TAGS, _MOST_SIGNALS, _MOST_ZONES = 92, 24, 6, 12, 12
# The curve beside this reason may dip just under the tolerance, where nothing can be proved.
_OVER_OR_NEAR = "at every floor its errors are over the tolerance, or too near it"

_ESTIMATE = "decisions graded_count accuracy accuracy_low accuracy_high"
#: The columns that the charts take from each table.
CHARTED = {
    "automation_by_tolerance": " ".join(Choice.__annotations__),
    "automation_curves": "floor automation_share ^error_rate.*$",
    "calibration_buckets": f"conf_bucket {_ESTIMATE} weighted_confidence empirical_rate assessment",
    "daily_accuracy": "day attempts correct_count",
    "drift_series": "day statistic",
    "drift_status": "drift_state days_to_detect change_began_on opened_on ^.*_since_change$",
    "drift_windows": "recent_accuracy recent_count baseline_accuracy baseline_count",
    "evidence_audit": "tag conf_bucket ^(graded_with|accuracy_with|difference).*$",
    "lag_curves": "lag_hours resolved_share",
    "recommendations": "action title detail",
    "reliability_curves": "score_min decisions",
    "resolution_lag": "^(median|p95)_lag_hours$ timed_count overdue_count lag_outgrows_window",
    "savings": "went_ahead derived_count errors_caught ^errors_escaped.*$",
    "shipped_scoring": "score method knots_x knots_y",
    "signal_audit": "signal coverage auroc earns_keep in_learned_score gives_verdict_away",
    "signal_weights": "signal current_weight proposed_weight published",
    "zone_audit": f"zone zone_derived {_ESTIMATE} ^expected_errors.*$",
    "zone_thresholds": "zone tolerance tolerance_of current_floor current_share current_error_rate "
    "in_use certified_floor automation_share error_rate new_formula remedy reason",
}
_SHARES = {"unreviewed_share": "now", "estimated_unreviewed_share": "later"}
#: What the fleet table sorts by.
_SORT_KEYS = "priority safe_share assessment weighted_confidence accuracy ece graded_count"
#: The figures of a group that its view does not show.
_UNSHOWN = (
    "agent_id task_type p_value log_loss brier mcb dsc unc gap mean_confidence effective_count "
    "labels_to_decide uninformative worst_bucket_count thinly_graded agent_version item_count "
    "tolerance errors_per_1000 top_zone_share approved_item_share approved_item_error_rate "
    "priority severity next_step"
)


def charted_count(group_count: int) -> int:
    """Return how many groups get charts, from the one most in need of attention."""
    room = (_BUDGET_BYTES - _ROW_BYTES * group_count) // _CHART_BYTES
    return min(group_count, max(room, _LEAST_CHARTED))


def data_for_charts(
    inputs: Inputs, fleet: pl.DataFrame, alerts: pl.DataFrame, actions: pl.DataFrame
) -> str:
    """Return the charts' data as JSON with no `<`, which is safe inside a script element."""
    charted = fleet.head(charted_count(fleet.height))

    def numbered(rows: pl.DataFrame, columns: str, groups: pl.DataFrame = charted) -> pl.DataFrame:
        rows = rows.select(*GROUP, *columns.split())
        return rows.join(groups.select(*GROUP, "group"), GROUP, maintain_order="left").drop(GROUP)

    own = {name: numbered(inputs.frame(name), columns) for name, columns in CHARTED.items()}
    clarity = pl.col("difference").abs() / (pl.col("difference_high") - pl.col("difference_low"))
    tags = _highest(own["evidence_audit"], clarity, _MOST_TAGS)
    outcomes = pl.col("outcomes_since_change")
    tables = {
        "summary": charted.drop(_UNSHOWN.split()),
        "alerts": numbered(alerts, "severity message"),
        "actions": numbered(actions, "done_by severity title detail command is_new"),
        "kept": own["recommendations"].filter(action="keep").drop("action"),
        "savings": own["savings"],
        "buckets": with_told_apart(own["calibration_buckets"]),
        "zones": own["zone_audit"].filter(_rank() < _MOST_ZONES),
        "floors": _floors(own["zone_thresholds"]),
        "choices": _choices(own["automation_by_tolerance"]),
        "calibrator": _calibrator(own["shipped_scoring"]),
        "weeks": own["drift_windows"],
        "drift": own["drift_status"].with_columns(
            error_rate=pl.col("errors_since_change") / outcomes,
            expected_rate=pl.col("expected_errors_since_change") / outcomes,
        ),
        "lag": own["resolution_lag"],
        "weights": _highest(own["signal_weights"], pl.col("proposed_weight"), _MOST_SIGNALS),
        "signals": _highest(own["signal_audit"], (pl.col("auroc") - 0.5).abs(), _MOST_SIGNALS),
        "tags": tags.with_columns(_rounded(pl.col(pl.Float64), 3)),
        "days": _daily_counts(inputs, own["daily_accuracy"]),
        "drift_days": _drift_days(inputs, own["drift_series"]),
        "lag_curve": _lag_curve(own["lag_curves"]),
        "histogram": _histogram(own["reliability_curves"]),
        "tradeoff": own["automation_curves"]
        .drop_nulls("error_rate")
        .sort("automation_share", maintain_order=True)
        .with_columns(_rounded(pl.exclude("group", "floor"), 4)),
        "order": fleet.select("group", *_SORT_KEYS.split(), command=_audit_commands(inputs, fleet)),
    }
    for place, tolerance in enumerate(CHOICES):
        shares = inputs.frame("automation_by_tolerance").filter(tolerance=tolerance)
        tables[f"at{place}"] = numbered(shares.rename(_SHARES), "now later", fleet)
    parts = ",".join(f'"{name}":{_as_json(rows)}' for name, rows in tables.items())
    return f'{{"policy":{json.dumps(_policy(inputs))},"tables":{{{parts}}}}}'.replace(
        "<", "\\u003c"
    )


def with_told_apart(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `told_apart`: claim and accuracy as texts that differ, where the claim is called off."""
    figures = rows.select("assessment", "weighted_confidence", "accuracy").rows()
    pairs = [
        apart(*pair) if assessment in ("overconfident", "underconfident") else None
        for assessment, *pair in figures
    ]
    return rows.with_columns(told_apart=_text_lists(pairs))


def _text_lists(lists: Sequence[list[str] | None]) -> pl.Series:
    """Return lists of one-line texts as a column, by a route that is quick in Polars."""
    return pl.Series([each and "\n".join(each) for each in lists], dtype=pl.String).str.split("\n")


def _choices(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each group's choices, with their figures as every output writes them."""
    rows = rows.sort("tolerance")
    cells = _text_lists([Choice(**row).cells for row in rows.drop("group").to_dicts()])
    return rows.rename(_SHARES).select("group", "is_own", "now", "later", cells=cells)


def _floors(zones: pl.DataFrame) -> pl.DataFrame:
    """Return the zones, without unused ones that add nothing to the zone above."""
    redundant, reason = pl.col("reason").eq_missing(REDUNDANT), pl.col("reason")
    shown = zones.filter(~redundant | pl.col("in_use"))
    return shown.with_columns(reason.replace(TOO_MANY_ERRORS, _OVER_OR_NEAR), redundant=redundant)


def _highest(rows: pl.DataFrame, by: pl.Expr, most: int) -> pl.DataFrame:
    """Return each group's `most` highest rows `by` a figure, with its whole `row_count`."""
    rows = rows.sort(by, descending=True, nulls_last=True, maintain_order=True)
    return rows.with_columns(row_count=pl.len().over("group")).filter(_rank() < most)


def _audit_commands(inputs: Inputs, fleet: pl.DataFrame) -> pl.Series:
    """Return the command that explains each group which has no charts, if there is a lake."""
    flags, charted = inputs.day.lake_flags, charted_count(fleet.height)
    calls = [
        None
        if flags is None or number < charted
        else command("audit", name=agent, flags=[f"--task={task}", *flags])
        for number, agent, task in fleet.select("group", *GROUP).rows()
    ]
    return pl.Series(calls, dtype=pl.String)


def _policy(inputs: Inputs) -> dict[str, object]:
    """Return the settings of the config that the charts show."""
    config = inputs.config
    return {
        "window_end": inputs.day.window_end.isoformat(),
        "dated": inputs.day.first_decision_on is not None,
        "zones": [{"name": zone.name, "floor": zone.floor} for zone in config.zones],
        "obstacles": OBSTACLES,
        "min_outcomes": config.trust.min_outcomes,
        "min_graded": config.audit.min_graded,
        "recent_days": config.audit.recent_days,
        "baseline_days": config.audit.baseline_days,
        "drift_threshold": config.drift.threshold,
    }


def _as_json(rows: pl.DataFrame) -> str:
    """Return the rows as a JSON object of columns. `groups` and `sizes` say whose they are."""
    runs = pl.col("group").rle().struct
    # A floor is a setting, and keeps its digits.
    figures = pl.col(pl.Float64).exclude("tolerance", "floor", "current_floor", "certified_floor")
    rows = rows.sort("group", maintain_order=True).with_columns(_rounded(figures, 6))
    owners = {"groups": runs.field("value").implode(), "sizes": runs.field("len").implode()}
    return rows.select(pl.exclude("group").implode(), **owners).write_ndjson().rstrip()


def _rounded(number: pl.Expr, places: int) -> pl.Expr:
    """Return the shares rounded, but never to 0 or 1 from between them."""
    step = 10.0**-places
    inside = number.is_between(0, 1, closed="none")
    return pl.when(inside).then(number.clip(step, 1 - step)).otherwise(number).round(places)


def _rank() -> pl.Expr:
    """Return each row's position within its group."""
    return pl.int_range(pl.len()).over("group")


def _calibrator(shipped: pl.DataFrame) -> pl.DataFrame:
    """Return the map that the profile applies to scores as logged, which the chart's axis shows."""
    first = pl.col("group").is_first_distinct()
    knots = shipped.sort(pl.col("score") != "as_logged").filter(first).explode("knots_x", "knots_y")
    x, y = pl.col("knots_x"), pl.col("knots_y")
    # A knot is kept where the line enters or leaves a cell, so that a jump stays a jump.
    cell = pl.struct("group", cell=(x * _MOST_STEPS).floor() + (y * _MOST_STEPS).floor())
    kept = knots.filter(cell.is_first_distinct() | cell.is_last_distinct())
    return kept.select("group", pl.when(first).then("method"), x=x.round(3), y=y.round(3))


def _in_steps(inputs: Inputs, days: pl.DataFrame) -> pl.DataFrame:
    """Return the days counted from the window's last, in steps of several if they are many."""
    day, step = pl.col("day"), pl.col("step")
    last = day.max().over("group")
    return (
        days.filter(day >= inputs.day.window_start.date())
        .with_columns(day=(day - inputs.day.window_end).dt.total_days())
        .with_columns(step=(last - day.min().over("group")) // _MOST_DAYS + 1)
        .with_columns(day=last - (last - day) // step * step)
    )


def _daily_counts(inputs: Inputs, days: pl.DataFrame) -> pl.DataFrame:
    """Return each group's counts of verdicts, and of right ones, in each step of days."""
    return (
        _in_steps(inputs, days.filter(pl.col("attempts") > 0))
        .group_by("group", "day", "step", maintain_order=True)
        .agg(pl.col("attempts", "correct_count").sum())
    )


def _drift_days(inputs: Inputs, days: pl.DataFrame) -> pl.DataFrame:
    """Return each group's highest drift statistic in each step of days."""
    return (
        _in_steps(inputs, days.drop_nulls("statistic"))
        .group_by("group", "day", maintain_order=True)
        .agg(pl.col("statistic").max().round(1))
    )


def _lag_curve(steps: pl.DataFrame) -> pl.DataFrame:
    """Return the first point in each slice of the share, and the last point of all."""
    share = pl.col("resolved_share")
    # Slices narrow towards the top, where the curve is flat.
    level = pl.struct("group", ((share - (1 - share).sqrt()) * _MOST_STEPS).floor().alias("level"))
    return steps.filter(level.is_first_distinct() | pl.col("group").is_last_distinct()).select(
        "group", pl.col("lag_hours").round_sig_figs(3), _rounded(share, 3)
    )


def _histogram(curves: pl.DataFrame) -> pl.DataFrame:
    """Return each group's decisions by claim, in bins of two points."""
    points = (pl.col("score_min") * 50 + 1e-6).cast(pl.Int32).clip(0, 49) * 2
    return curves.group_by("group", points=points).agg(pl.sum("decisions")).sort("points")
