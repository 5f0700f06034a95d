/*
description = "One row per group and verifier: the verdicts that it gave."
inputs = ["verdicts"]
key = ["agent_id", "task_type", "verifier"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
verifier = ["text", "The verifier."]
attempts = "shared"
correct_count = "shared"
drawn_count = ["count", "Attempts that were logged as drawn for review."]
*/
select
    agent_id,
    task_type,
    verifier,
    count(*) as attempts,
    how_many(correct) as correct_count,
    how_many(review_drawn) as drawn_count
from verdicts
where correct is not null
group by all
