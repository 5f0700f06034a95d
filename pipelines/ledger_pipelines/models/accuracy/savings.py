"""The reviews that each group saved, and the errors that escaped in return."""

from datetime import timedelta

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Floats, ratio, summable
from ledger_calibration.evidence.counts import count_variance
from ledger_calibration.evidence.tallies import Evidence, Tally
from ledger_pipelines.models.accuracy import fates
from ledger_pipelines.models.accuracy.savings_totals import with_totals
from ledger_pipelines.models.accuracy.sharing import shared_variance
from ledger_pipelines.models.accuracy.strata import CONDITIONS
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.verdicts.verdict_sources import machine_verdict

SPEC = '''
description = """One row per group: the decisions that went ahead before any person saw them, and how many
of them were wrong. The command `savings` builds it for any dates."""
inputs = ["weighted_decisions", "group_names", "groups", "group_items", "verdict_sources"]
key = ["agent_id", "task_type"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
decisions = ["count", "Decisions that are neither abstentions nor annulled: the sum of the next five."]
went_ahead = ["count", "Those that went ahead before any person saw them."]
reviewed_count = ["count", "Those that a person reviewed as drawn or queued."]
waiting_count = ["count", "Those that still wait for a person."]
rejected_count = ["count", "Those that were rejected, with no person's verdict."]
unplaced_count = ["count", "Those with no draw and no person's verdict, in a zone that the config does not list."]
derived_count = ["count", "Of `went_ahead`, those that logged neither zone nor draw, and were placed by the config's floors."]
reviews_saved = ["count", "Of `went_ahead`, those that still have no person's verdict."]
unreviewed_share = ["fraction", "Their share of the decisions."]
last_week_share = ["fraction", "The same share among the decisions of the group's last seven days that logged a zone or a draw. Null if none did."]
errors_caught = ["count", "Of `reviewed_count`, those found wrong."]
errors_reported = ["count", "Of `went_ahead`, those known to be wrong: from a complaint, a monitor's report or an exact verifier."]
errors_escaped = ["number", "About how many of `went_ahead` were wrong, the reported ones included. Null when no verdict speaks for them."]
errors_escaped_low = ["count", "The lower end of the 95% interval of the true count."]
errors_escaped_high = ["count", "The upper end, at which all of `unknown_count` are wrong."]
graded_count = ["count", "The sampled verdicts behind the estimate."]
unknown_count = ["count", "Of `went_ahead`, those that no believed verdict speaks for: unsampled, unwatched, or left to an unchecked judge."]
unchecked_judge_count = ["count", "Of those, the ones that the estimate takes on an unchecked judge's word."]
assumed_random_count = ["count", "Of `went_ahead`, those estimated from a sample that nothing shows to be random."]
cost_per_review = ["number", "The config's `review` cost for the group; null if it sets none."]
cost_per_error = ["number", "Its `missed_error` cost, likewise."]
review_cost_saved = ["number", "What the saved reviews would have cost."]
escaped_cost = ["number", "What the escaped errors cost."]
escaped_cost_low = ["number", "The lower end of its 95% interval."]
escaped_cost_high = ["number", "The upper end."]
net_saving = ["number", "`review_cost_saved` less `escaped_cost`."]
net_saving_low = ["number", "The lower end of its 95% interval."]
net_saving_high = ["number", "The upper end."]
errors_sampled = ["number", "The part of `errors_escaped` that a sample gives. It and the next four let intervals be added up."]
sampled_variance = ["number", "The variance of the true count around it."]
errors_per_verdict = ["number", "The most that one more wrong verdict would add to it."]
errors_unsampled = ["count", "The reported errors outside that part."]
errors_possible = ["count", "Of `went_ahead`, those not known to be right."]
'''

_WHOLE = (*CONDITIONS[:-1], "forced")
_AHEAD = pl.col("fate") == fates.AHEAD


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's savings over the window, or over the day's `period` if it has one."""
    kinds = _kinds(inputs)
    zones, fate = Cells(kinds, "group", "zone"), pl.col("fate")
    rate, size, covered, labels = _rates(inputs, kinds, zones)

    def count(*conditions: pl.Expr) -> Floats:
        return zones.sum(pl.col("repeats") * pl.all_horizontal(conditions).fill_null(False))

    wrong, unseen = ~pl.col("truth"), pl.col("truth").is_null()
    reached = pl.col("open") & ~pl.col("unsampled") & ~pl.col("unwatched")
    # Rates that rest on an unchecked judge give a figure, but no bound.
    on_trust = count(pl.col("labelled"), pl.col("word").is_not_null()) > 0
    covered = covered * ~on_trust
    sampled, errors = count(reached) * covered, np.nan_to_num(rate)
    items = inputs.by_number("group_items", "mean_item_size", "item_correlation").fill_null(1)
    together = 1 + (items["mean_item_size"] - 1) * items["item_correlation"]
    clustering = together[zones.keys["group"]].to_numpy()
    word = pl.when(_AHEAD & unseen).then("word")
    logs_route = ~pl.col("zone_derived") | pl.col("drawn_as_logged").is_not_null()
    routed_lately = pl.col("lately") & logs_route & (fate != fates.UNPLACED)
    by_zone = zones.keys.with_columns(
        decisions=count(fate.is_not_null()),
        went_ahead=count(_AHEAD),
        reviewed_count=count(fate == fates.REVIEWED),
        waiting_count=count(fate == fates.WAITING),
        rejected_count=count(fate == fates.REJECTED),
        unplaced_count=count(fate == fates.UNPLACED),
        derived_count=count(_AHEAD, pl.col("zone_derived"), pl.col("drawn_as_logged").is_null()),
        reviews_saved=count(_AHEAD, ~pl.col("seen")),
        routed_lately=count(routed_lately),
        saved_lately=count(routed_lately, _AHEAD, ~pl.col("seen")),
        errors_caught=count(fate == fates.REVIEWED, wrong),
        errors_reported=count(_AHEAD, wrong),
        errors_possible=count(_AHEAD, wrong | unseen),
        graded_count=labels,
        unknown_count=count(_AHEAD, unseen) - count(reached, unseen) * covered,
        unchecked_judge_count=count(word.is_not_null()),
        assumed_random_count=count(reached, pl.col("skipped") > 0.05) * (covered > 0),
        errors_sampled=sampled * errors,
        sampled_variance=count_variance(sampled, errors, size, clustering),
        errors_per_verdict=(ratio(sampled, size, 0.0) + clustering) * (sampled > 0),
        reported_in_sample=count(reached, wrong) * (covered > 0),
        reported_if_open=count(pl.col("open"), wrong),
        judged_wrong=count(~word),
        open=count(pl.col("open")),
        rated=count(pl.col("open")) * ~np.isnan(rate),
        expected=count(pl.col("open")) * errors,
    )
    groups = _by_group(by_zone).filter(pl.col("decisions") > 0)
    return with_totals(_with_costs(inputs, inputs.named(groups)))


def _kinds(inputs: Inputs) -> pl.DataFrame:
    """Return one row for each kind of decision, with its fate, its truth and its `repeats`.

    `word` is an unchecked judge's verdict. A decision that went ahead is `open` unless a machine
    answers for it. A complaint leaves it open, since the sample's rate already counts such errors.
    """
    rows, labelled = inputs.frame("weighted_decisions"), pl.col("labelled")
    if period := inputs.day.period:
        rows = rows.filter(pl.col("day").is_between(*period))
    marks = rows.select(
        *("mature", "forced", "zone_derived", "review_drawn", "drawn_as_logged", "correct"),
        *("sample_correct", "by_person", "machine_correct", "machine_is_monitor", "machine_exact"),
        seen=(pl.col("verifier") == "human").fill_null(False),
        lately=pl.col("day") > pl.col("day").max().over("group") - timedelta(days=7),
        always_drawn=pl.col("review_probability") == 1,
    )
    # Rows that are alike are counted once. A label with an item is like no other. Few mixes of
    # marks occur, so numbering those first spares a sort.
    alike = Cells(
        rows,
        "cell",
        pl.lit(pl.Series("marks", Cells(marks, *marks.columns).index)),
        pl.when(labelled, pl.col("item").is_not_null()).then("turn"),
    )
    kept = (*CONDITIONS, "stretch", "evidence", "item", "weight", "stands_for", "unsampled")
    kinds = rows.select(*kept, "skipped", labelled).hstack(marks)[alike.member]
    kinds = kinds.with_columns(repeats=alike.count())
    kinds = kinds.with_columns(fate=fates.fate(inputs, kinds))
    sources = inputs.by_number("verdict_sources", "corrects_judge", "contradicted")
    corrected, contradicted = sources.fill_null(False)[kinds["group"]]
    machine = pl.lit(machine_verdict(inputs, kinds))
    exact = machine.is_not_null() & pl.col("machine_exact") & ~contradicted
    report = pl.col("seen") | (machine.is_null() & (pl.col("evidence") != "other_judge"))
    word = pl.when(~exact & ~corrected & ~pl.col("by_person")).then(machine)
    return kinds.with_columns(
        truth=pl.when("by_person")
        .then("sample_correct")
        .when(report & ~pl.col("correct"))
        .then(False)
        .when(exact)
        .then(machine),
        word=word,
        open=(_AHEAD & (machine.is_null() | (~exact & corrected))).fill_null(False),
    )


def _rates(
    inputs: Inputs, kinds: pl.DataFrame, zones: Cells
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each zone's error rate on open decisions, its size, its reach and its verdicts.

    The verdicts keep their weights within a stratum. Each stratum then counts for its open
    decisions, and not for those that people reviewed.
    """
    whole, strata = Cells(kinds, *_WHOLE), Cells(kinds, *_WHOLE, "judged", "stretch")
    repeats, weight = kinds["repeats"].to_numpy() * 1.0, kinds["weight"].to_numpy()

    def total(cells: Cells, values: Floats) -> Floats:
        return cells.sum(values * repeats).take(cells.index)

    reached = (kinds["open"] & ~kinds["unsampled"] & ~kinds["unwatched"]).to_numpy() * 1.0
    stands_for = kinds["stands_for"].cast(pl.Float64).to_numpy()
    standing = stands_for * kinds["mature"].to_numpy()
    # Where a judge saw only a sample, the decisions that it saw stand for the others.
    lent = ratio(total(whole, reached * (stands_for == 0)), total(whole, standing), 0.0)
    wanted = summable(reached * (stands_for > 0) + standing * lent)
    weight = summable(weight * ratio(total(strata, wanted), total(strata, weight), 0.0))
    evidence = Evidence(
        judged=kinds["judged"].to_numpy(),
        stands_for=wanted,
        weight=weight,
        wrong=(~kinds["sample_correct"]).fill_null(False).to_numpy(),
        shared=shared_variance(inputs, kinds, weight, within=pl.Series(zones.index)),
        repeats=repeats,
    )
    tally = Tally.of(zones.index, zones.keys.height, evidence)
    found = tally.estimate()
    covered = np.where(found.size > 0, 1 - found.unchecked_share, 0.0)
    return found.error_rate, found.size, covered, tally["count"]


def _by_group(zones: pl.DataFrame) -> pl.DataFrame:
    """Return the sums of each group's zones, with its estimate."""
    groups = Cells(zones, "group")
    sums = groups.keys.with_columns(
        **{name: groups.sum(name).round(9) for name in zones.columns[2:]}
    ).with_columns(errors_per_verdict=groups.max("errors_per_verdict"))
    reported, rated = pl.col("errors_reported"), pl.col("rated") > 0
    # A zone with no verdict of its own gets the rate of the others, and is unknown all the same.
    closed = pl.col("went_ahead") - pl.col("open")
    closed_wrong = reported - pl.col("reported_if_open") + pl.col("judged_wrong")
    sampled = pl.when(rated).then(pl.col("expected") / pl.col("rated"))
    rate = sampled.when(closed > 0).then(closed_wrong / closed)
    beyond_reports = rate * pl.col("open") - pl.col("reported_if_open")
    beyond_reports = beyond_reports.clip(lower_bound=0).fill_null(0)
    unseen = pl.col("errors_possible") - reported
    has_figure = rate.is_not_null() | (unseen == 0)
    has_sample = pl.col("errors_per_verdict") > 0
    return sums.with_columns(
        last_week_share=pl.col("saved_lately") / pl.col("routed_lately"),
        errors_escaped=pl.when(has_figure).then(
            reported + pl.min_horizontal(beyond_reports + pl.col("judged_wrong"), unseen)
        ),
        unknown_count=pl.col("unknown_count").round(6).ceil(),
        errors_unsampled=reported - pl.col("reported_in_sample"),
        errors_sampled=pl.when(has_sample).then(
            pl.max_horizontal("errors_sampled", "reported_in_sample")
        ),
        sampled_variance=pl.when(has_sample).then("sampled_variance"),
        errors_per_verdict=pl.when(has_sample).then("errors_per_verdict"),
    )


def _with_costs(inputs: Inputs, groups: pl.DataFrame) -> pl.DataFrame:
    """Return the groups with the costs that the config sets for each."""
    costs = [inputs.config.costs_of(*group) for group in groups.select(GROUP).rows()]
    return groups.with_columns(
        cost_per_review=pl.Series([each.review for each in costs], dtype=pl.Float64),
        cost_per_error=pl.Series([each.missed_error for each in costs], dtype=pl.Float64),
    )
