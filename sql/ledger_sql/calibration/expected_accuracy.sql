/*
description = """
One row per group: the mean calibrated score of its record's decisions, graded or not. It follows
the scores, so it is blind to a drop that they do not show, and is never evidence of drift."""
inputs = ["calibrators", "calibrator_segments", "reliability_curves", "historical_accuracy"]
key = ["agent_id", "task_type"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
expected_accuracy = ["fraction", "The mean calibrated score. Null without a graded decision."]
decisions = ["count", "The decisions behind the mean."]
graded_count = "shared"
method = ["text", "The chosen calibrator."]
trust_basis = "shared"
*/
with origins as (select distinct agent_id, task_type, origin from calibrator_segments),

means as (
    select
        agent_id,
        task_type,
        sum(record_decisions) as decisions,
        ratio(exact_sum(record_decisions * (y + slope * (score - x))), sum(record_decisions)) as mean_score
    from (select origin as own_origin, score, record_decisions from reliability_curves join origins using (agent_id, task_type))
    asof join calibrator_segments on own_origin + score >= place
    group by all
)

-- With nothing graded, the mean would be the agent's own word.
select
    agent_id,
    task_type,
    if(graded_count > 0, mean_score, null) as expected_accuracy,
    coalesce(decisions, 0) as decisions,
    graded_count,
    method,
    trust_basis
from historical_accuracy
left join (select agent_id, task_type, method from calibrators where chosen) using (agent_id, task_type)
left join means using (agent_id, task_type)
