/*
description = "One row per group in which a spare column explains many errors: the one that explains most."
inputs = ["slice_errors"]
key = ["agent_id", "task_type"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
spare_column = ["text", "The column's name."]
value_count = ["count", "The column's values that stand out."]
decision_share = ["fraction", "The share of the decisions that have such a value."]
error_share = ["fraction", "The share of the errors that have such a value."]
excess_errors = ["number", "The errors of such decisions, beyond those of the others at the same scores."]
*/
select
    agent_id,
    task_type,
    field as spare_column,
    count(*) as value_count,
    round(exact_sum(columns('^(decision_share|error_share|excess_errors)$')), 6)
from slice_errors as hints
where hinted
group by agent_id, task_type, field
-- The column explains a tenth of the errors. Values that are nearly always wrong were probably written once the
-- verdict was known.
having exact_sum(hints.error_share * (1 - expected_error_rate / error_rate)) >= 0.1
    and exact_sum(hints.decision_share * error_rate) < 0.97 * exact_sum(hints.decision_share)
qualify row_number() over (partition by agent_id, task_type order by exact_sum(hints.excess_errors) desc, field desc) = 1
