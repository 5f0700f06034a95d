"""Each zone's floor now and as certified, and what moving it would change."""

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Floats, Ints, group_numbers, ratio, sum_groups
from ledger_calibration.floors.bands import Bands
from ledger_calibration.floors.certificates import error_bounds
from ledger_pipelines.config import Config
from ledger_pipelines.models import catalog
from ledger_pipelines.models.chunks import Key
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy import gate
from ledger_pipelines.models.policy.ladders import Ladders
from ledger_pipelines.models.policy.remedies import remedy
from ledger_pipelines.models.scoring.plans import GroupPlan, read_plans

SPEC = f'''
description = """One row per group and zone with a tolerance: the lowest floor at which the zone's error
rate is shown to be within it. Where the profile changes the formula, the certified figures are for
the new score, and the current ones for the old. Held slices are in no zone."""
inputs = {[*gate.INPUTS, "historical_accuracy"]}
key = ["agent_id", "task_type", "zone"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
zone = "shared"
tolerance = ["fraction", "The highest tolerated error rate."]
tolerance_of = ["text", "`zone`, or `all` where the zone's errors count against all of the group's decisions."]
current_floor = ["fraction", "From the profile that decisions name, else the config; null when that profile closes the zone."]
current_share = ["fraction", "The share of decisions in the zone at the current floors."]
current_error_rate = ["fraction", "Their corrected error rate."]
current_error_low = ["fraction", "Its one-sided lower bound, at the level of the certificate."]
current_graded_count = ["count", "The verdicts behind it."]
certified_floor = ["fraction", "The floor that the profile ships; null when none is certified."]
automation_share = ["fraction", "The share of decisions in the zone at the certified floors."]
error_rate = ["fraction", "Their corrected error rate."]
graded_count = ["count", "The verdicts behind it."]
candidate_floor = ["fraction", "The floor that the verdicts would support at face value, with the zones above at theirs. With nothing in the way it is `certified_floor`."]
candidate_share = ["fraction", "The share of decisions in the zone at the candidate floors."]
blocked_by = ["texts", "What keeps the zone closed: `unchecked_judge`, `sample_unknown`, `reviews_stopped`, `recent_errors`, `lost_verdicts` or `broken_score`. Empty if nothing does but the verdicts themselves."]
narrowed_by = ["texts", "Those of the same reasons that leave the zone open, but at a higher floor than the candidate."]
blocked_since = ["date", "The day on which the errors, the stop or the stuck score began."]
remedy = ["text", "What would lift those reasons, in sentences."]
labels_needed = ["count", "About how many more labels would certify a floor; under `unchecked_judge`, people's checks. Null when no number would at the error rate seen, or something else is in the way."]
labels_needed_low = ["count", "The same if the true error rate is one standard error lower than seen."]
labels_needed_high = ["count", "The same if it is one higher. Null when no number would do then."]
ungraded_count = ["count", "The decisions that people could still grade. Labels beyond these need more decisions."]
in_use = ["boolean", "Work really goes to the zone, as far as the group's newest decisions show; never for an undated log with no zones. If not, the next three figures start from reviewing that work."]
moved_share = ["fraction", "The share of decisions that the certified floors move up into this zone, or down out of it."]
review_change = ["number", "The change in reviews per decision from those moves."]
missed_error_change = ["number", "The same for wrong answers that nobody reviews."]
weekly_decisions = ["count", "The group's decisions in the window's last seven days; null when undated."]
new_formula = ["boolean", "`certified_floor` is on a score made with other weights than `current_floor`."]
profile_version = ["text", "The stored profile that `current_floor` is from."]
trust_basis = "shared"
reason = ["text", "Why no floor is certified."]
'''

NO_TRAFFIC = "no decision falls in the zone"
UNREVIEWED = "its highest scores are never reviewed"
TOO_MANY_ERRORS = "too many errors at every floor"
TOO_FEW_LABELS = "too few labels"
SMALL_SAMPLE = "too few of its labels were replayed"
OUT_OF_REACH = "its error rate is too near the tolerance for labels to settle it"
REDUNDANT = "it is no looser than the zone above it"
BLOCKED = "the evidence for it is in doubt"

#: Labels are not asked for beyond this multiple of the window's decisions (or of 1,000).
_WITHIN_REACH = 5
#: Bands leave out decisions whose review is forced, and held slices; these figures are of all decisions.
_PER_DECISION = (
    "current_share",
    "automation_share",
    "candidate_share",
    "moved_share",
    "review_change",
    "missed_error_change",
)


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the current and the certified floor of each group's zones with a tolerance."""
    plans, config = read_plans(inputs), inputs.config
    ladders = Ladders.read(inputs.frame("score_bands"), plans, config)
    versions = pl.Series([plan.profile_version for plan in plans.values()], dtype=pl.String)
    keeper = gate.Gate(inputs, plans, ladders.bands, ladders.carried_floors, shipped=True)
    rulings = keeper.rule() if plans else {}
    unforced = certifiable_share(inputs, plans)
    unused = np.array([plan.unused_labels for plan in plans.values()])
    groups = keeper.facts.with_columns(
        profile_version=versions,
        new_formula=pl.Series([plan.changes_scale for plan in plans.values()], dtype=pl.Boolean),
    )

    rates = inputs.zone_setting("review_rate")[inputs.numbers_of(list(plans))]
    frames, floors = [], ladders.carried_floors.copy()
    in_use = _in_use(inputs, list(plans), ladders.floors, keeper.redundant) if plans else floors > 0
    for position, zone in enumerate(config.zones):
        if zone.name in rulings:
            waived = zone.floor if config.scorer.waive_certification else np.nan
            floors[:, position] = np.nan_to_num(rulings[zone.name].certificate.floor, nan=waived)
    before = _zones(ladders.bands, np.where(in_use, ladders.carried_floors, np.nan))
    after = _zones(ladders.bands, floors)
    for position, zone in reversed(list(enumerate(config.zones))):
        if (ruling := rulings.get(zone.name)) is None:
            continue
        certificate = ruling.certificate
        moved = np.where(np.maximum(before, after) == position, after, before)
        figures = {
            **_current(ladders, position, config),
            **_effects(ladders.bands, before, moved, rates),
            "certified_floor": certificate.floor,
            "automation_share": certificate.share,
            "candidate_floor": ruling.candidate.floor,
            "candidate_share": ruling.candidate.share,
            "error_rate": certificate.error_rate,
            "graded_count": np.nan_to_num(certificate.count),
            **{
                name: np.maximum(
                    getattr(certificate, name) - unused * ~ruling.reasons["unchecked_judge"], 0
                )
                for name in ("labels_needed", "labels_needed_low", "labels_needed_high")
            },
        }
        for name in _PER_DECISION:
            figures[name] = figures[name] * unforced
        frames.append(
            groups.with_columns(
                *(pl.Series(name, column, nan_to_null=True) for name, column in figures.items()),
                reason=pl.when(keeper.redundant[:, position])
                .then(pl.lit(REDUNDANT))
                .otherwise(_reasons(ruling, unused)),
                blocked_by=ruling.blocked_by,
                narrowed_by=ruling.listed(~np.isnan(certificate.floor)),
                errors_since=pl.when(pl.Series(ruling.restart_age >= 0)).then(
                    pl.lit(inputs.day.window_end) - pl.duration(days=pl.lit(ruling.restart_age))
                ),
                in_use=in_use[:, position],
                zone=pl.lit(zone.name),
                tolerance=keeper.tolerances[:, position],
                tolerance_of=pl.lit(zone.tolerance_of),
            )
        )
    if not frames:
        return pl.DataFrame(
            schema=[column.name for column in catalog.tables()["zone_thresholds"].columns]
        )
    activity = inputs.frame("scoring_activity", *GROUP, "weekly_decisions")
    trust = inputs.frame("historical_accuracy", *GROUP, "trust_basis", "decision_count")
    too_many = pl.col("labels_needed") > _WITHIN_REACH * pl.col("decision_count").clip(1000)
    zones = pl.concat(frames).join(trust, on=GROUP)
    zones = zones.with_columns(
        pl.when(~too_many).then(pl.col("^labels_needed.*$")),
        reason=pl.when(too_many, reason=TOO_FEW_LABELS)
        .then(pl.lit(OUT_OF_REACH))
        .otherwise("reason"),
    )
    began = {
        "recent_errors": pl.col("errors_since"),
        "reviews_stopped": pl.coalesce("stopped_since", "last_day"),
        "broken_score": pl.col("since"),
    }
    zones = zones.with_columns(
        remedy=pl.Series(map(remedy, zones.iter_rows(named=True)), dtype=pl.String),
        blocked_since=pl.min_horizontal(
            pl.when(pl.col("blocked_by").list.contains(name)).then(day)
            for name, day in began.items()
        ),
    )
    return zones.join(activity, on=GROUP, how="left")


def certifiable_share(inputs: Inputs, plans: dict[Key, GroupPlan]) -> Floats:
    """Return the share of each group's decisions that is neither forced to review nor held."""
    unforced = np.array([1 - plan.forced_share for plan in plans.values()])
    share: Floats = unforced * _share_outside_slices(inputs)[inputs.numbers_of(list(plans))]
    return share


def _in_use(
    inputs: Inputs, groups: list[tuple[str, str]], floors: Floats, redundant: Bools
) -> Bools:
    """Return for each group and zone whether work goes there, as far as its newest decisions show.

    A dated log with no zones is taken to follow the config. An undated one is an evaluation.
    """
    columns = ("zones_in_use", "highest_recent_score", "weekly_decisions")
    found = inputs.by_number("scoring_activity", *columns)[inputs.numbers_of(groups)]
    used, marks = pl.col("zones_in_use"), []
    for zone, floor, idle in zip(inputs.config.zones, floors.T, redundant.T, strict=True):
        # A zone that no recent score reached may still be open.
        unreached = pl.col("highest_recent_score") < pl.Series(floor).fill_nan(0)
        in_use = (
            pl.when(used.list.len() > 0)
            .then(used.list.contains(zone.name) | (unreached & pl.Series(~idle)))
            .otherwise(pl.col("weekly_decisions").is_not_null() & pl.Series(~idle))
        )
        marks.append(found.select(in_use.fill_null(False) | (zone.tolerance is None)).to_series())
    return np.column_stack(marks)


def _share_outside_slices(inputs: Inputs) -> Floats:
    """Return for each group number the share of its decisions that are in no held slice."""
    rows, size = inputs.frame("scored_decisions"), inputs.frame("group_names").height
    if rows["outside_slices"].all():
        return np.ones(size)
    group, traffic = rows["group"].to_numpy(), (rows["traffic"] * ~rows["shipped"]).to_numpy()
    outside = np.bincount(group, traffic * rows["outside_slices"].to_numpy(), size)
    return ratio(outside.astype(float), np.bincount(group, traffic, size).astype(float), 1.0)


def _current(ladders: Ladders, position: int, config: Config) -> dict[str, Floats]:
    """Return the columns that describe one zone at the floor in force."""
    bands, floor = ladders.in_force_bands, ladders.floors[:, position]
    ceiling = np.fmin.reduce(ladders.floors[:, position + 1 :], axis=1, initial=2.0)
    decisions, tally = (
        bands.between(bands.decisions, floor, ceiling),
        bands.tally_between(floor, ceiling),
    )
    found = tally.estimate()
    return {
        "current_floor": floor,
        "current_share": np.clip(ratio(decisions, sum_groups(bands.decisions, bands.starts)), 0, 1),
        "current_error_rate": found.error_rate,
        "current_error_low": error_bounds(found.error_rate, found.size, config.floors.level)[0],
        "current_graded_count": tally["count"],
    }


def _zones(bands: Bands, floors: Floats) -> Ints:
    """Return the position of each band's zone: the highest open one whose floor it reaches."""
    group = group_numbers(bands.starts)
    reached = np.arange(len(group))[:, None] >= bands.first_reaching(floors)[group]
    positions: Ints = (reached * np.arange(floors.shape[1])).max(axis=1)
    return positions


def _effects(bands: Bands, before: Ints, after: Ints, rates: Floats) -> dict[str, Floats]:
    """Return what moving bands between zones does, per decision, at each group's review rates."""
    group = group_numbers(bands.starts)
    change = rates[group, after] - rates[group, before]

    def total(column: Floats) -> Floats:
        return sum_groups(column, bands.starts)

    moved = change * bands.decisions
    traffic = np.where(total(bands.tally["count"]) > 0, total(bands.decisions), 0.0)
    # A band with no label takes the error rate of the others that move.
    usual = bands.tally.map(lambda sums: total(sums * (change != 0))).estimate().error_rate
    error_rate = bands.tally.estimate().error_rate
    error_rate = np.where(np.isnan(error_rate), usual[group], error_rate)
    missed = np.where(change != 0, -moved * error_rate, 0.0)
    return {
        "moved_share": np.minimum(ratio(total(bands.decisions * (before != after)), traffic), 1),
        "review_change": ratio(total(moved), traffic),
        "missed_error_change": ratio(total(missed), traffic),
    }


def _reasons(ruling: gate.Ruling, unused_labels: Ints) -> pl.Series:
    """Return why each group has no certified floor, or null where it has one."""
    certificate = ruling.candidate
    reasons = np.select(
        [
            ~np.isnan(ruling.certificate.floor),
            ~np.isnan(certificate.floor) | ruling.reasons["recent_errors"],
            ~certificate.has_traffic,
            certificate.unreviewed,
            np.isnan(certificate.labels_needed),
            certificate.labels_needed <= unused_labels,
        ],
        ["", BLOCKED, NO_TRAFFIC, UNREVIEWED, TOO_MANY_ERRORS, SMALL_SAMPLE],
        TOO_FEW_LABELS,
    )
    return pl.Series(reasons.tolist(), dtype=pl.String).replace("", None)
