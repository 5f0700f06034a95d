/*
description = "One row per group and verifier: its own verdicts on the decisions that it reached."
inputs = ["verdicts"]
key = ["agent_id", "task_type", "verifier"]
nullable_key = ["verifier"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
verifier = ["text", "The verifier; null for verdicts that are in no sample, such as an old judge's."]
attempts = "shared"
correct_count = "shared"
drawn_count = ["count", "Attempts that were logged as part of a review sample."]
*/
select
    agent_id,
    task_type,
    sampled_by as verifier,
    count(*) as attempts,
    how_many(sampler_correct) as correct_count,
    how_many(coalesce(review_drawn, verifier = 'human' and review_probability > 0)) as drawn_count
from verdicts
where correct is not null
group by all
