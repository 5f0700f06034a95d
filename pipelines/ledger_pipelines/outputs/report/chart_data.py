"""Each group's figures and series as JSON, thinned and rounded for the browser.

Every table is an object of equally long columns, with each group's rows together.
"""

import json

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.certificates import CHOICES
from ledger_pipelines.models.policy.rulings import REDUNDANT, TOO_MANY_ERRORS
from ledger_pipelines.outputs.answer import OBSTACLES, Choice
from ledger_pipelines.outputs.report.tables import collect, numbered, with_told_apart
from ledger_pipelines.text import command

# The file must stay mailable: about what it may take, and what a row and a group's charts do.
_BUDGET_BYTES, _ROW_BYTES, _CHART_BYTES, _LEAST_CHARTED = 8_000_000, 950, 7_000, 200
_MOST_DAYS, _MOST_STEPS, _MOST_TAGS, _MOST_SIGNALS, _MOST_ZONES = 92, 24, 6, 12, 12
# The curve beside this reason may dip just under the tolerance, where nothing can be proved.
_OVER_OR_NEAR = "at every floor its errors are over the tolerance, or too near it"


def charted_count(group_count: int) -> int:
    """Return how many groups get charts, from the one most in need of attention."""
    room = (_BUDGET_BYTES - _ROW_BYTES * group_count) // _CHART_BYTES
    return min(group_count, max(room, _LEAST_CHARTED))


def chart_data(
    inputs: Inputs, fleet: pl.DataFrame, alerts: pl.DataFrame, actions: pl.DataFrame
) -> str:
    """Return the charts' data as JSON with no `<`, which is safe inside a script element."""
    charted = fleet.head(charted_count(fleet.height)).lazy()
    numbers = charted.select(*GROUP, "group")

    def own(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.join(numbers, on=GROUP, maintain_order="left").drop(GROUP)

    def read(table: str, columns: str) -> pl.LazyFrame:
        return own(inputs.scan(table).select(*GROUP, *columns.split()))

    estimate = "decisions graded_count accuracy accuracy_low accuracy_high"
    buckets = read(
        "calibration_buckets",
        f"conf_bucket {estimate} weighted_confidence empirical_rate assessment",
    )
    tables = {
        "summary": charted.drop("p_value", "log_loss", "brier", "mcb", "dsc", "unc", *GROUP),
        "alerts": own(alerts.lazy().select(*GROUP, "severity", "message")),
        "actions": own(actions.lazy().drop("kind", "subject", "also", "as_of", strict=False)),
        "kept": read("recommendations", "action title detail").filter(action="keep").drop("action"),
        "savings": read("savings", "went_ahead derived_count errors_caught ^errors_escaped.*$"),
        "buckets": with_told_apart(collect(buckets)).lazy(),
        "zones": read("zone_audit", f"zone zone_derived {estimate} ^expected_errors.*$").filter(
            _rank() < _MOST_ZONES
        ),
        "floors": read(
            "zone_thresholds",
            "zone tolerance tolerance_of current_floor current_share current_error_rate in_use "
            "certified_floor automation_share error_rate new_formula remedy reason",
        )
        # A zone that adds nothing to the one above it matters only while work is sent there.
        .filter(pl.col("reason").ne_missing(REDUNDANT) | pl.col("in_use"))
        .with_columns(
            pl.col("reason").replace(TOO_MANY_ERRORS, _OVER_OR_NEAR),
            redundant=pl.col("reason").eq_missing(REDUNDANT),
        ),
        "choices": _choices(read("automation_by_tolerance", " ".join(Choice.__annotations__))),
        "calibrator": own(_chosen_calibrator(inputs.scan("shipped_scoring"))),
        "weeks": read(
            "drift_windows", "recent_accuracy recent_count baseline_accuracy baseline_count"
        ),
        "drift": read(
            "drift_status", "drift_state days_to_detect change_began_on opened_on ^.*_since_change$"
        ).with_columns(
            error_rate=pl.col("errors_since_change") / pl.col("outcomes_since_change"),
            expected_rate=pl.col("expected_errors_since_change") / pl.col("outcomes_since_change"),
        ),
        "lag": read(
            "resolution_lag",
            "median_lag_hours p95_lag_hours timed_count overdue_count lag_outgrows_window",
        ),
        "weights": read("signal_weights", "signal current_weight proposed_weight published")
        .sort("proposed_weight", descending=True, nulls_last=True, maintain_order=True)
        .with_columns(signal_count=pl.len().over("group"))
        .filter(_rank() < _MOST_SIGNALS),
        "signals": read(
            "signal_audit", "signal coverage auroc earns_keep in_learned_score gives_verdict_away"
        )
        .sort((pl.col("auroc") - 0.5).abs(), descending=True, nulls_last=True, maintain_order=True)
        .with_columns(signal_count=pl.len().over("group"))
        .filter(_rank() < _MOST_SIGNALS),
        "tags": _telling_tags(own(inputs.scan("evidence_audit"))),
        "days": _daily(inputs, read("daily_accuracy", "day attempts correct_count")),
        "drift_days": _drift_days(inputs, read("drift_series", "day statistic")),
        "lag_curve": _lag_curve(read("lag_curves", "lag_hours resolved_share")),
        "histogram": own(_histogram(inputs.scan("reliability_curves"))),
        "tradeoff": own(inputs.scan("automation_curves").drop_nulls("error_rate"))
        .sort("automation_share", maintain_order=True)
        .select("group", "floor", _rounded(pl.col("^(automation_share|error_rate.*)$"), 4)),
    }
    # What the fleet table sorts by, for every group.
    tables["order"] = fleet.lazy().select(
        "group",
        "priority",
        "safe_share",
        "assessment",
        "weighted_confidence",
        "accuracy",
        "ece",
        "graded_count",
        command=_audit_commands(inputs, fleet),
    )
    for place, tolerance in enumerate(CHOICES):
        shares = inputs.scan("automation_by_tolerance").filter(tolerance=tolerance)
        tables[f"at{place}"] = numbered(shares, fleet).select(
            "group", now="unreviewed_share", later="estimated_unreviewed_share"
        )
    encoded = collect(pl.concat([_columns(rows) for rows in tables.values()]))["json"]
    parts = [f'"{name}":{columns}' for name, columns in zip(tables, encoded, strict=True)]
    text = f'{{"policy":{json.dumps(_policy(inputs))},"tables":{{{",".join(parts)}}}}}'
    return text.replace("<", "\\u003c")


def _choices(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Return each group's choices, with their figures as every output writes them."""
    found = collect(rows).sort("tolerance")
    cells = [Choice(**row).cells for row in found.drop("group").to_dicts()]
    return found.lazy().select(
        "group",
        "is_own",
        now="unreviewed_share",
        later="estimated_unreviewed_share",
        cells=pl.Series(cells, dtype=pl.List(pl.String)),
    )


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


def _columns(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Return the rows as one JSON object, in which `groups` and `sizes` say whose they are."""
    runs = pl.col("group").rle().struct
    # A floor is a setting, and keeps its digits.
    figures = pl.col(pl.Float64).exclude("tolerance", "floor", "current_floor", "certified_floor")
    return (
        rows.sort("group", maintain_order=True)
        .with_columns(_rounded(figures, 6))
        .select(
            pl.exclude("group").implode(),
            groups=runs.field("value").implode(),
            sizes=runs.field("len").implode(),
        )
        .select(json=pl.struct(pl.all()).struct.json_encode())
    )


def _rounded(number: pl.Expr, places: int) -> pl.Expr:
    """Return the shares rounded, but never to 0 or 1 from between them."""
    step = 10.0**-places
    inside = number.is_between(0, 1, closed="none")
    return pl.when(inside).then(number.clip(step, 1 - step)).otherwise(number).round(places)


def _rank() -> pl.Expr:
    """Return each row's position within its group."""
    return pl.int_range(pl.len()).over("group")


def _chosen_calibrator(shipped: pl.LazyFrame) -> pl.LazyFrame:
    """Return the map that the profile applies to scores as logged, which the chart's axis shows."""
    chosen = shipped.filter(pl.struct(GROUP).is_first_distinct()).select(
        *GROUP, "method", "knots_x", "knots_y"
    )
    knots = chosen.explode("knots_x", "knots_y")
    # A knot is kept where the line enters or leaves a cell, so that a jump stays a jump.
    cell = (pl.col("knots_x") * _MOST_STEPS).floor() + (pl.col("knots_y") * _MOST_STEPS).floor()
    place = pl.struct(*GROUP, cell.alias("cell"))
    return knots.filter(place.is_first_distinct() | place.is_last_distinct()).select(
        *GROUP,
        method=pl.when(pl.struct(GROUP).is_first_distinct()).then("method"),
        x=pl.col("knots_x").round(3),
        y=pl.col("knots_y").round(3),
    )


def _telling_tags(evidence: pl.LazyFrame) -> pl.LazyFrame:
    """Return each group's evidence tags whose differences are the clearest."""
    width = pl.col("difference_high") - pl.col("difference_low")
    return (
        evidence.sort(-pl.col("difference").abs() / width, nulls_last=True, maintain_order=True)
        .with_columns(row_count=pl.len().over("group"))
        .filter(_rank() < _MOST_TAGS)
        .select(
            "group",
            "tag",
            "conf_bucket",
            "row_count",
            "^graded_with.*$",
            _rounded(pl.col("^(accuracy_with|difference).*$"), 3),
        )
    )


def _in_steps(inputs: Inputs, days: pl.LazyFrame) -> pl.LazyFrame:
    """Return the days counted from the window's last, in steps of several if they are many."""
    day, step = pl.col("day"), pl.col("step")
    last = day.max().over("group")
    return (
        days.filter(day >= inputs.day.window_start.date())
        .with_columns(day=(day - inputs.day.window_end).dt.total_days())
        .with_columns(step=(last - day.min().over("group")) // _MOST_DAYS + 1)
        .with_columns(day=last - (last - day) // step * step)
    )


def _daily(inputs: Inputs, days: pl.LazyFrame) -> pl.LazyFrame:
    """Return each group's counts of verdicts, and of right ones, in each step of days."""
    return (
        _in_steps(inputs, days.filter(pl.col("attempts") > 0))
        .group_by("group", "day", "step", maintain_order=True)
        .agg(pl.col("attempts", "correct_count").sum())
    )


def _drift_days(inputs: Inputs, days: pl.LazyFrame) -> pl.LazyFrame:
    """Return each group's highest drift statistic in each step of days."""
    return (
        _in_steps(inputs, days.drop_nulls("statistic"))
        .group_by("group", "day", maintain_order=True)
        .agg(pl.col("statistic").max().round(1))
    )


def _lag_curve(steps: pl.LazyFrame) -> pl.LazyFrame:
    """Return the first point in each slice of the share, and the last point of all."""
    share = pl.col("resolved_share")
    # Slices narrow towards the top, where the curve is flat.
    level = pl.struct("group", ((share - (1 - share).sqrt()) * _MOST_STEPS).floor().alias("level"))
    return steps.filter(level.is_first_distinct() | pl.col("group").is_last_distinct()).select(
        "group", pl.col("lag_hours").round_sig_figs(3), _rounded(share, 3)
    )


def _histogram(curves: pl.LazyFrame) -> pl.LazyFrame:
    """Return each group's decisions by claim, in bins of two points."""
    points = (pl.col("score_min") * 50 + 1e-6).cast(pl.Int32).clip(0, 49) * 2
    bins = curves.group_by(*GROUP, points=points).agg(pl.col("decisions").sum())
    return bins.sort("points")
