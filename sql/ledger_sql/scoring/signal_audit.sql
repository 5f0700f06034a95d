/*
description = """One row per group and signal: how well it tells right from wrong, which way it points,
and what it adds to the others. It rests on the record's sampled verdicts, with corrected weights,
and leaves out decisions whose review was forced."""
inputs = ["scoring_plans", "historical_accuracy"]
key = ["agent_id", "task_type", "signal"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
signal = ["text", "The signal's name."]
coverage = ["fraction", "The share of the record's decisions that have the signal."]
graded_count = ["count", "The sampled verdicts on decisions that have the signal."]
correct_count = ["count", "The right ones among `graded_count`."]
auroc = ["fraction", "How often a right decision has a higher value than a wrong one; under 0.5 for a backwards signal."]
direction = ["text", "`higher` or `lower`: which values go with being right. Null where `auroc` is null or 0.5."]
auroc_added = ["number", "The AUROC of a model of all the signals, less that of one without this signal."]
p_value = ["fraction", "How often a signal that adds nothing to the others would seem to add this much."]
earns_keep = ["boolean", "The signal is left after those that add nothing are dropped one at a time, so one of two copies is."]
gives_verdict_away = ["boolean", "The signal's value, or its being logged, has an AUROC within 0.01 of 0 or 1."]
in_learned_score = ["boolean", "The profile ships a learned score in which the signal has a part."]
trust_basis = "shared"
*/
with findings as (
    select agent_id, task_type, unnest(signal_findings, recursive := true) from scoring_plans
)

select findings.*, case when auroc > 0.5 then 'higher' when auroc < 0.5 then 'lower' end as direction, trust_basis
from findings
join historical_accuracy using (agent_id, task_type)
