"""The window's decisions with their verdicts, as users query them."""

import polars as pl

from ledger_pipelines.models.inputs import GROUP, Inputs

SPEC = """
description = "One row per decision in the window, with its one authoritative outcome on that day."
inputs = ["window_decisions", "decisions", "group_names"]
key = ["decision_id"]
keep = "latest"
by_shard = true
row_level = true

[columns]
decision_id = ["text", "The decision's `id` in the ledger."]
agent_id = "shared"
task_type = "shared"
decided_at = ["timestamp", "When it was decided."]
undated = ["boolean", "The log gave no time, so `decided_at` is the day of its first ingest."]
claimed_confidence = ["number", "The claim, in points."]
score = ["fraction", "The claim as a fraction, without floating-point noise."]
conf_bucket = "shared"
zone = ["text", "The zone as logged, else derived from the config's floors."]
zone_derived = ["boolean", "The zone was not logged."]
status = ["text", "`graded`, `pending`, `void` or `abstained`."]
correct = ["boolean", "The verdict: from the highest verifier, then the majority of named reviewers, then the latest. Null unless graded."]
verifier = ["text", "Who gave it."]
shared = ["boolean", "The verdict was given on another decision with the same `input_id` and `answer`."]
resolved_at = ["timestamp", "When, if the log says."]
resolution_lag_sec = ["number", "Seconds from decision to verdict. Null while pending, untimed, or timed before the decision."]
due_at = ["timestamp", "When it should be graded by."]
overdue = ["boolean", "Still pending after `due_at`."]
review_probability = ["fraction", "The chance that it had of being drawn for review."]
review_drawn = ["boolean", "Whether it was drawn."]
profile_version = ["text", "The profile that scored it."]
evidence_sources = ["text", "Its evidence tags, as a JSON array."]
hand_picked = ["boolean", "A person reviewed it although it was not drawn."]
rechecked = ["boolean", "A person reviewed it after a downstream check, and no draw was logged."]
sampled_by = ["text", "The comparable verifier that reached it without choosing it, if any."]
sampler_correct = ["boolean", "Its own verdict, which drift detection follows."]
sample_correct = ["boolean", "The most authoritative verdict from a comparable judge. Corrected figures use this one."]
sample_known_at = ["timestamp", "When the decision entered the sample."]
sample_timed = ["boolean", "It did so by an outcome with a `resolved_at`."]
sample_versioned = ["boolean", "It did so by an outcome with a `judge_version`."]
"""


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the narrow frame with each decision's id, claim and group in full."""
    rows, logged = (
        inputs.frame("window_decisions"),
        inputs.frame("decisions", "id", "claimed_confidence"),
    )
    if rows.height < logged.height:
        logged = logged[rows["row"]]
    names = inputs.frame("group_names")
    coded = names.cast({name: pl.Enum(names[name].unique().sort()) for name in GROUP})
    rows = rows.with_columns(pl.when("claimed").then("score"))
    rows = rows.hstack(logged.rename({"id": "decision_id"})).hstack(coded[rows["group"]])
    # With each zone's rows together, a query for one zone skips most of the file.
    return rows.sort("zone", maintain_order=True)
