/*
description = """One row per group, slice field and value: how often that kind of work is right, beside the
group's other work at the same scores. It covers the group's current record."""
inputs = ["slice_errors", "historical_accuracy"]
key = ["agent_id", "task_type", "field", "value"]
keep = "latest"

[columns]
agent_id = "shared"
task_type = "shared"
field = ["text", "The slice's name, such as `language`."]
value = ["text", "One of the slice's values, as logged."]
decisions = "shared"
graded_count = "shared"
effective_count = "shared"
accuracy = "shared"
accuracy_low = "shared"
accuracy_high = "shared"
mean_confidence = "shared"
expected_accuracy = ["fraction", "The accuracy of the group's other decisions at the same scores."]
excess_errors = ["number", "About how many more errors this work has than `expected_accuracy` would give."]
p_value = ["fraction", "The chance of so many errors if this work were like the rest, before allowing for the number of values."]
flagged = ["boolean", "This work is clearly worse than the rest, with at least 1.5 times the odds of an error."]
untested = ["boolean", "This value takes a tenth or more of the recent work, and the record has hardly any verdict on it."]
held = ["boolean", "The scorer sends this work to review, because it is untested, or flagged and wrong more often than a zone tolerates."]
trust_basis = "shared"
*/
select
    slices.* exclude (effective_count),
    unnest(corrected(1 - error_rate, slices.effective_count, 0)),
    1 - expected_error_rate as expected_accuracy,
    trust_basis
from slice_errors as slices
join historical_accuracy using (agent_id, task_type)
where not hinted
