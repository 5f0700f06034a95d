"""The first row stage: a decision's outcomes become its verdicts."""

import polars as pl

from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.verdicts.majority import outvoted
from ledger_pipelines.models.verdicts.picking import highest, rows_at
from ledger_pipelines.models.verdicts.reviewer_audit import flagged_reviewers
from ledger_pipelines.models.verdicts.sharing import with_shared_outcomes, with_twins_draw
from ledger_pipelines.models.verdicts.sheets import with_queue
from ledger_pipelines.models.verdicts.standing import standing_verdicts
from ledger_pipelines.schema import SHEET_SOURCE

#: In rising order of authority.
VERIFIER = pl.Enum(["monitor", "downstream", "human"])
STATUS = pl.Enum(["abstained", "graded", "pending", "void"])

SPEC = '''
description = """One row per decision, beside `decisions`: its verdict on the day, and the verdict that
corrected figures may use. Its columns are those of `verdicts`, and a machine's own verdict beside them."""
inputs = ["decisions", "outcomes", "group_names", "judge_versions", "reviewer_audit", "source_tallies", "draws", "shared_outcomes"]
keep = "internal"
by_shard = true
row_level = true
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the decisions, each with the verdicts that were known by the end of the day."""
    inputs = with_shared_outcomes(inputs)
    decisions, outcomes = inputs.frame("decisions"), inputs.frame("outcomes")
    is_person = pl.col("verifier") == "human"
    known = pl.col("known_at") < inputs.day.cutoff
    shown = known & ~pl.col("beside_own")
    errors_only = inputs.config.verifiers.errors_only or ()
    careless = is_person & _among("reviewer_id", outcomes, flagged_reviewers(inputs))
    believed = known & _comparable(inputs) & ~careless
    usable = believed & ~pl.col("verifier").is_in(errors_only)
    fields = outcomes.select(
        "verifier",
        "correct",
        "known_at",
        "timed",
        "shared",
        versioned=pl.col("judge_version").is_not_null(),
    )
    picks = pl.DataFrame(
        {
            "verdict": highest(inputs, shown & ~outvoted(inputs, shown)),
            "machine": highest(inputs, usable & ~is_person),
        }
    )
    everything_usable = not outcomes.select((known & ~(usable & shown)).any()).item()
    picks = picks.with_columns(
        usable=picks["verdict"]
        if everything_usable
        else highest(inputs, usable & ~outvoted(inputs, usable))
    )
    verdict = rows_at(fields, picks["verdict"])
    certifies = believed & pl.col("certifies")
    standing = standing_verdicts(inputs, certifies, _exact(inputs))
    marks = {
        "graded": certifies & (is_person | _exact(inputs)),
        "graded_itself": certifies & (is_person | _exact(inputs)) & ~pl.col("shared"),
        "from_sheet": known
        & ~pl.col("shared")
        & _among("source", outcomes, pl.Series([SHEET_SOURCE])),
    }
    decisions = decisions.with_columns(
        drawn_as_logged="review_drawn",
        **{name: highest(inputs, each).is_not_null() for name, each in marks.items()},
    )
    decisions = with_twins_draw(inputs, decisions)
    decisions = decisions.with_columns(
        own_drawn="review_drawn", own_probability="review_probability"
    )
    decisions = with_queue(inputs, decisions)
    sample = _sample(decisions["review_drawn"], verdict["correct"], picks, fields)
    machine = outcomes.select(
        machine_correct="correct",
        machine_is_monitor=pl.col("verifier") == "monitor",
        machine_exact=_exact(inputs),
    )
    set_aside = rows_at(outcomes.select(careless), picks["verdict"]).to_series().fill_null(False)
    return (
        decisions.hstack(_verdict(decisions, verdict, inputs))
        .hstack(sample)
        .hstack(rows_at(machine, picks["machine"]))
        .hstack(standing)
        .with_columns(set_aside=set_aside & ~pl.col("by_person"))
    )


def sampling_verifier(human: pl.Expr, downstream: pl.Expr, monitor: pl.Expr) -> pl.Expr:
    """Return the verifier in whose sample a verdict counts, given which of them give a sample.

    A check that reports only errors takes no decision out of the sample of the people after it.
    """
    by = pl.col("sampled_by")
    return (
        pl.when(((by == "downstream") & downstream) | ((by == "monitor") & monitor))
        .then(by)
        .when(((by == "human") | pl.col("rechecked")) & human)
        .then(pl.lit("human", VERIFIER))
    )


def samplers(inputs: Inputs, rows: pl.DataFrame) -> pl.Series:
    """Return the verifier in whose sample each row's verdict counts; null if in none."""
    roles = inputs.by_number("groups", "human_samples", "downstream_samples", "monitor_samples")
    gives_sample = roles.fill_null(False)[rows["group"]]
    sampler = sampling_verifier(*map(pl.col, gives_sample.columns))
    return rows.select("sampled_by", "rechecked").hstack(gives_sample).select(sampler).to_series()


def _among(column: str, outcomes: pl.DataFrame, names: pl.Series) -> pl.Expr:
    """Return whether each outcome has one of `names` in a column of coded text."""
    codes = names.cast(outcomes.schema[column], strict=False).drop_nulls()
    return pl.col(column).is_in(codes.implode()).fill_null(False)


def _exact(inputs: Inputs) -> pl.Expr:
    """Return whether each outcome is said to come from an answer key or a test."""
    outcomes, tallies = inputs.frame("outcomes"), inputs.frame("source_tallies")
    exact = _among("source", outcomes, tallies.filter("exact")["source"])
    entries = [entry for entry in inputs.config.judges if entry.exact is not None]
    tasks, declared = inputs.frame("group_names")["task_type"], pl.lit(False)
    for entry in sorted(entries, key=lambda entry: entry.task_type is not None):
        applies = pl.col("verifier") == entry.verifier
        if entry.task_type is not None:
            applies &= (tasks == entry.task_type)[
                inputs.frame("decisions")["group"][outcomes["row"]]
            ]
        declared = pl.when(applies).then(entry.exact).otherwise(declared)
    return exact | declared


def _comparable(inputs: Inputs) -> pl.Expr:
    """Return whether each outcome is from a judge version that corrected figures use."""
    left_out = inputs.frame("judge_versions").filter(~pl.col("comparable"))
    if left_out.is_empty():
        return pl.lit(True)
    outcomes = inputs.frame("outcomes")
    outcomes = outcomes.with_columns(group=inputs.frame("decisions")["group"][outcomes["row"]])
    judges = Cells(outcomes, "group", "verifier", "judge_version")
    key = ["task_type", "verifier", "judge_version"]
    found = inputs.named(judges.keys).select(pl.col(key).cast(pl.String))
    found = found.join(left_out, on=key, how="left", maintain_order="left")
    return pl.lit(found["comparable"].fill_null(True)[judges.index])


def _verdict(decisions: pl.DataFrame, outcome: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
    """Return what each decision's most authoritative outcome says of it."""
    correct, is_pending = pl.col("correct"), pl.col("verifier").is_null() & ~pl.col("abstained")
    lag = (pl.col("known_at") - pl.col("decided_at")).dt.total_microseconds()
    has_lag = correct.is_not_null() & pl.col("timed") & ~pl.col("undated") & (lag >= 0)
    return decisions.hstack(outcome).select(
        "correct",
        "verifier",
        shared=pl.col("shared").fill_null(False),
        status=pl.when("abstained")
        .then(pl.lit("abstained", STATUS))
        .when(is_pending)
        .then(pl.lit("pending", STATUS))
        .when(correct.is_null())
        .then(pl.lit("void", STATUS))
        .otherwise(pl.lit("graded", STATUS)),
        resolved_at=pl.when("timed").then("known_at"),
        resolution_lag_sec=pl.when(has_lag).then(lag / 1e6),
        overdue=is_pending & (pl.col("due_at") < inputs.day.due_until).fill_null(False),
    )


def _sample(
    drawn: pl.Series, verdict: pl.Series, picks: pl.DataFrame, fields: pl.DataFrame
) -> pl.DataFrame:
    """Return how each decision came to be graded, and the verdict that a sample may use.

    A person who looked at an undrawn decision chose it, and one who followed a downstream check may
    have. Their verdict still stands where a machine sampled the decision anyway, since dropping
    those would drop mostly errors; but it is the machine's sample, with the machine's weight.
    """
    # Only where a person had the last word can the sample differ from that word.
    by_person = (fields["verifier"] == "human").gather(picks["usable"]).fill_null(False)
    usable_correct = fields["correct"].gather(picks["usable"])
    stands = verdict.is_not_null() & usable_correct.is_not_null()
    hand_picked = by_person & stands & (~drawn).fill_null(False)
    both = (by_person & stands & picks["machine"].is_not_null()).arg_true()
    person, machine = (rows_at(fields, picks[name].gather(both)) for name in ("usable", "machine"))
    followed = (machine["verifier"] == "downstream") & (machine["known_at"] < person["known_at"])
    machine_graded = machine["correct"].is_not_null()
    none = pl.repeat(False, len(drawn), eager=True)
    rechecked = none.clone().scatter(both.filter(machine_graded & followed), True) & drawn.is_null()
    by_machine = none.clone().scatter(both.filter(machine_graded), True) & (hand_picked | rechecked)
    entry = picks.select(pl.when(by_machine).then("machine").when(stands).then("usable"))
    sampled = by_machine | ~hand_picked
    return rows_at(fields, entry.to_series()).select(
        by_person=by_person & stands,
        hand_picked=hand_picked,
        rechecked=rechecked,
        sampled_by=pl.when(sampled).then("verifier"),
        sampler_correct=pl.when(sampled).then("correct"),
        sample_correct=pl.when(stands).then(usable_correct),
        sample_known_at="known_at",
        sample_timed="timed",
        sample_versioned="versioned",
    )
