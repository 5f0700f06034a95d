/*
description = """One row per group and signal: its weight now, and the weight that the profile ships.
New weights are published only when they beat the current ones on the latest labels."""
inputs = ["scoring_plans", "historical_accuracy"]
key = ["agent_id", "task_type", "signal"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
signal = ["text", "The signal's name."]
current_weight = ["fraction", "The signal's share of the weight now; null when no weights reproduce the claims."]
proposed_weight = ["fraction", "The weight that ships. It equals `current_weight` unless `published`."]
published = ["boolean", "The profile ships new weights for the group."]
current_source = ["text", "Where the current weights are from: `profile`, `config`, the scorer's `default`, or `inferred` from the log."]
agent_fit = ["boolean", "The group is thin, and takes the fit of all its agent's tasks."]
graded_count = ["count", "Verdicts with signals that the fit could draw on."]
labels_needed = ["count", "How many more verdicts a fit of its own would take."]
holdout_count = ["count", "The latest of the sampled verdicts, on which the fit was tried."]
current_log_loss = ["number", "Held-out log loss of the current weights, else of the claim, once calibrated."]
fitted_log_loss = ["number", "Held-out log loss of the weights fitted on the earlier verdicts."]
trust_basis = "shared"
reason = ["text", "Why no weights were tried, or that a learned score takes their place; else null."]
*/
with weights as (
    select *, unnest(weighed_signals, recursive := true) from scoring_plans where weight_finding is not null
)

select
    weights.*,
    weight_labels as graded_count,
    weight_holdout_count as holdout_count,
    weight_finding = 'published' as published,
    if(published, coalesce(fitted_weight, 0), current_weight) as proposed_weight,
    trust_basis,
    case weight_finding
        when 'too_few' then 'too few labels with signals'
        when 'too_many_signals' then 'more signals than weights.max_signals'
        when 'nothing_to_weigh' then 'only one signal'
        when 'learned' then 'a learned score does better than any weights'
    end as reason
from weights
join historical_accuracy using (agent_id, task_type)
