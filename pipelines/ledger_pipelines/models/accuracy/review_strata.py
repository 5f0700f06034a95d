"""The strata behind the weights, as users can check them."""

import polars as pl

from ledger_calibration.evidence.tallies import PASSED, UNJUDGED
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import Inputs

SPEC = '''
description = """One row per group, stratum and kind of evidence: how many decisions each verdict stands
for, and which verdicts were left out. A stratum has one value in each of the key's columns from `zone` to `score_from`."""
inputs = ["weighted_decisions", "group_names"]
key = ["agent_id", "task_type", "zone", "review_band", "in_record", "unwatched", "repeats_answer", "judge_passed", "score_from", "evidence"]
nullable_key = ["review_band", "judge_passed", "score_from"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
zone = "shared"
review_band = ["integer", "The logged review probability p as round(4 log2 p); -9999 for 0; null when not logged."]
in_record = ["boolean", "Of the recorded version, and decided since the group's `record_since`."]
unwatched = ["boolean", "Decided on days that had far fewer labels than their review rates promise."]
repeats_answer = ["boolean", "Another decision has the same `input_id` and `answer`. Such decisions share verdicts, so they cannot speak for the others."]
judge_passed = ["boolean", "Where people correct a judge, the judge's verdict; else null."]
score_from = ["fraction", "Where the stratum's scores begin, if the scores below are reviewed at another rate; else null."]
evidence = ["text", "The verifier that sampled them; or `judge_only`, `careless_reviewer`, `hand_picked`, `errors_only`, `other_judge`, `pending` or `void`."]
decisions = "shared"
derived_count = ["count", "Decisions whose zone was not logged."]
attempts = "shared"
correct_count = "shared"
human_reviewed = ["count", "Attempts whose verdict is a person's."]
graded_count = "shared"
graded_correct_count = ["count", "Of those, the correct ones."]
weight = ["number", "The mature decisions that each of those stands for; null when they are left out."]
settled_count = ["count", "Of `graded_count`, the verdicts that have settled."]
settled_correct_count = ["count", "Of those, the correct ones."]
settled_weight = ["number", "The weight when only settled verdicts count."]
unsampled = ["boolean", "The stratum has no usable verdict, so its accuracy is unknown."]
last_outcome_at = ["timestamp", "The newest verdict of a kind that counts."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the counts and the weights of each stratum's kinds of evidence."""
    rows = inputs.frame("weighted_decisions")
    cells = Cells(rows, "cell")
    graded, labelled = pl.col("correct").is_not_null(), pl.col("labelled")
    right, settled = pl.col("sample_correct"), labelled & pl.col("settled")
    strata = rows[cells.member].with_columns(
        judge_passed=pl.when(pl.col("judged") != UNJUDGED).then(pl.col("judged") == PASSED),
        score_from=pl.when(pl.col("stretch") > 0).then((pl.col("stretch") / 20).round(2)),
        decisions=cells.count(),
        derived_count=cells.count("zone_derived"),
        attempts=cells.count(graded),
        correct_count=cells.count("correct"),
        human_reviewed=cells.count(graded & (pl.col("verifier") == "human")),
        graded_count=cells.count(labelled),
        graded_correct_count=cells.count(labelled & right),
        weight="cell_weight",
        settled_count=cells.count(settled),
        settled_correct_count=cells.count(settled & right),
        last_outcome_at=pl.when(
            pl.col("cell_weight").is_not_nan()
            | pl.col("evidence").is_in(["human", "downstream", "monitor"])
        ).then(cells.max("sample_known_at")),
    )
    return inputs.named(strata)
