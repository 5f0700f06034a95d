"""The answer: how much of each group's work can go unreviewed, and at what price in errors."""

from typing import Any

import polars as pl

from confidence_ledger.profile import is_stale
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.schema import UNSTATED_SCORE
from ledger_pipelines.text import at_tolerance, exact_rate, floor_text, rate, wrong_in_1000

NOT_IN_FORCE = "This is not in force, as its newest decision names no profile from this lake."

SPEC = '''
description = """One row per group: how much of its work goes unreviewed, how much can at its tolerance, and what
stands in the way. A decision that is drawn for a spot check counts as reviewed."""
inputs = ["zone_thresholds", "historical_accuracy", "savings", "approved_items", "spot_checks"]
key = ["agent_id", "task_type"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
decisions = "shared"
tolerance = ["fraction", "The tolerance of its loosest open zone, or of its top zone if none is open."]
current_share = ["fraction", "The share that went ahead in its last seven days, and that no person has seen since. Null if its log gives neither zones nor draws."]
safe_share = ["fraction", "The share that would go unreviewed at the certified floors of all zones. It is 0 while `held_because` is `unearned` or `retired`; for `stale`, it is the share at the time."]
errors_per_1000 = ["number", "The wrong answers that are expected to go out unreviewed at those floors, in 1,000 of its decisions."]
top_zone_share = ["fraction", "The share that the highest zone takes at its certified floor, spot checks included."]
possible_share = ["fraction", "What `safe_share` would be with every block lifted, at face value."]
approved_item_share = ["fraction", "Where decisions form items, such as documents: the share of items whose decisions all reach a certified floor."]
approved_item_error_rate = ["fraction", "The share of those items that hold an error. Null unless 30 of them are wholly graded."]
blocked_by = ["texts", "The blocks that close or narrow its zones."]
held_because = ["text", "`unearned`, `stale` or `retired` if the scorer sends all of its work to review, whatever the floors."]
loads_profile = ["boolean", "Its newest decision names a stored profile, so the next one will apply by itself."]
trust_basis = "shared"
summary = ["text", "Its answer in words: the floor, the share above it, the spot checks and the errors."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's shares."""
    config, zones = inputs.config, inputs.frame("zone_thresholds")
    zones = zones.join(inputs.frame("spot_checks"), [*GROUP, "zone"])
    top = next((zone.name for zone in reversed(config.zones) if zone.tolerance is not None), None)
    certified, candidate = (
        pl.col(name).fill_null(0) for name in ("automation_share", "candidate_share")
    )
    shares = (
        zones.with_columns(spared=1 - pl.col("review_rate"))
        .group_by(GROUP)
        .agg(
            safe_share=(certified * pl.col("spared")).sum(),
            errors_per_1000=1000 * (certified * pl.col("spared") * pl.col("error_rate")).sum(),
            tolerance=pl.coalesce(
                pl.col("tolerance").filter(certified > 0).max(),
                pl.col("tolerance").filter(pl.col("zone").eq_missing(top)).first(),
            ),
            possible_share=(candidate * pl.col("spared")).sum(),
            top_zone_share=certified.filter(pl.col("zone").eq_missing(top)).sum(),
            blocked_by=pl.concat_list("blocked_by", "narrowed_by")
            .explode()
            .drop_nulls()
            .unique()
            .sort(),
            loads_profile=pl.col("profile_version").is_not_null().any(),
        )
    )
    groups = (
        inputs.frame("historical_accuracy")
        .select(*GROUP, "trust_basis", "last_graded_decision_at", decisions="decision_count")
        .join(shares, GROUP, "left")
        .join(
            inputs.frame("savings").select(*GROUP, current_share="last_week_share"), GROUP, "left"
        )
        .join(inputs.frame("approved_items"), GROUP, "left")
    )
    held = pl.Series(
        [_held_because(row, inputs) for row in groups.iter_rows(named=True)], dtype=pl.String
    )
    applies = held.is_null() | (held == "stale")
    groups = groups.with_columns(
        (pl.col("errors_per_1000") * applies).fill_null(0).round(6),
        (pl.col("safe_share", "top_zone_share") * applies).fill_null(0).round(9).clip(0, 1),
        pl.col("blocked_by").fill_null([]),
        pl.col("loads_profile").fill_null(False),
        possible_share=pl.max_horizontal("possible_share", "safe_share", 0).round(9).clip(0, 1),
        held_because=held,
    )
    by_group = zones.rows_by_key(GROUP, named=True, include_key=True)
    summaries = [
        group_summary(row, by_group.get((row["agent_id"], row["task_type"]), []))
        + f" {NOT_IN_FORCE}" * (not row["loads_profile"])
        for row in groups.iter_rows(named=True)
    ]
    return groups.with_columns(summary=pl.Series(summaries, dtype=pl.String))


def group_summary(group: dict[str, Any], zones: list[dict[str, Any]]) -> str:
    """Return a group's answer in words, from its row here and its rows of `zone_thresholds`."""
    if group["tolerance"] is None:
        return "No zone lets its work go unreviewed."
    if not group["safe_share"]:
        return f"None of its work can go unreviewed {at_tolerance([group['tolerance']])}."
    opened = sorted(
        (zone for zone in zones if zone["automation_share"]), key=lambda z: -z["certified_floor"]
    )
    score = "a new score" if opened[0]["new_formula"] else "a score"
    parts = [
        f"from {score} of {floor_text(zone['certified_floor'])}, "
        * (zone["certified_floor"] < UNSTATED_SCORE or zone["automation_share"] < 1)
        + f"{rate(zone['automation_share'])} of its work is shown to be {_at_most(zone)}"
        for zone in opened
    ]
    checked = 1 - group["safe_share"] / sum(zone["automation_share"] for zone in opened)
    checks = f"spot checks take {rate(round(checked, 6))} of that, " * (checked > 1e-6)
    stale = group["held_because"] == "stale"
    text = (
        f"{', and '.join(parts).capitalize()}; {checks}so {rate(group['safe_share'])} "
        f"{'could' if stale else 'can'} go unreviewed, with {wrong_in_1000(group['errors_per_1000'])}."
    )
    if stale:
        text += " That was at the time: its record is now too old, so the scorer holds all of it."
    return f"{text} {_about_items(group)}".rstrip()


def _at_most(zone: dict[str, Any]) -> str:
    """Return what a zone's certificate promises."""
    limit = exact_rate(zone["tolerance"])
    if zone["tolerance_of"] == "all":
        return f"wrong in at most {limit} of all its decisions"
    return f"at most {limit} wrong"


def _about_items(group: dict[str, Any]) -> str:
    """Return what the floors mean for whole items, or "" where decisions form none."""
    if not (share := group["approved_item_share"]):
        return ""
    text = f"The tolerance is for single decisions: {rate(share)} of its items pass as a whole"
    if (wrong := group["approved_item_error_rate"]) is None:
        return f"{text}, and too few of those are wholly graded to say how many hold an error."
    return f"{text}, and {rate(wrong)} of those hold an error."


def _held_because(group: dict[str, Any], inputs: Inputs) -> str | None:
    """Return why the scorer would use none of a group's floors."""
    if inputs.config.group_setting("retired", group["agent_id"], group["task_type"]):
        return "retired"
    if group["trust_basis"] != "EARNED":
        return "unearned"
    lifetime = inputs.config.trust.stale_after_days
    return (
        "stale" if is_stale(group["last_graded_decision_at"], lifetime, inputs.day.cutoff) else None
    )
