/*
description = "One row per decision in the window, with its one authoritative outcome on that day."
inputs = ["window_decisions", "group_names"]
key = ["decision_id"]
keep = "latest"
by_shard = true
row_level = true

[columns]
decision_id = ["text", "The decision's `id` in the ledger."]
agent_id = "shared"
task_type = "shared"
decided_at = ["timestamp", "When the decision was made."]
undated = ["boolean", "The log gave no time, so `decided_at` is the day of its first ingest."]
claimed_confidence = ["number", "The claim, in points."]
score = ["fraction", "The claim as a fraction, without floating-point noise."]
conf_bucket = "shared"
zone = ["text", "The zone as logged, else derived from the config's floors."]
zone_derived = ["boolean", "The zone was not logged."]
status = ["text", "`graded`, `pending`, `void` or `abstained`."]
correct = ["boolean", "The verdict: from the highest verifier, then the majority of named reviewers, then the latest. Null unless graded."]
verifier = ["text", "The kind of verifier that gave the verdict."]
shared = ["boolean", "The verdict was given on another decision with the same `input_id` and `answer`."]
resolved_at = ["timestamp", "When the verdict was given, if the log says."]
resolution_lag_sec = ["number", "Seconds from decision to verdict. Null while pending, untimed, or timed before the decision."]
due_at = ["timestamp", "When the decision should be graded by."]
overdue = ["boolean", "The decision is still pending after `due_at`."]
review_probability = ["fraction", "The chance that the decision had of being drawn for review."]
review_drawn = ["boolean", "Whether the decision was drawn for review."]
profile_version = ["text", "The profile that scored the decision."]
evidence_sources = ["text", "The decision's evidence tags, as a JSON array."]
hand_picked = ["boolean", "A person reviewed the decision although it was not drawn."]
rechecked = ["boolean", "A person reviewed the decision after a downstream check, and no draw was logged."]
sampled_by = ["text", "The comparable verifier that reached the decision without choosing it, if any."]
sampler_correct = ["boolean", "The verdict of the verifier in `sampled_by`, which drift detection follows."]
sample_correct = ["boolean", "The most authoritative verdict from a comparable judge. Corrected figures use this one."]
sample_known_at = ["timestamp", "When the decision entered the sample."]
sample_timed = ["boolean", "The decision entered the sample by an outcome with a `resolved_at`."]
sample_versioned = ["boolean", "The decision entered the sample by an outcome with a `judge_version`."]
*/
select
    * exclude (id) replace (case when claimed then score end as score),
    id as decision_id
from window_decisions
join group_names using (group_key)
