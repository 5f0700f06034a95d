/*
description = """
One row per group: the mean calibrated score of its record's decisions, graded or not. It follows
the scores, so it is blind to a drop that they do not show, and is never evidence of drift."""
inputs = ["calibrators", "reliability_curves", "historical_accuracy"]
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
with knots as (
    select agent_id, task_type, unnest(knots_x) as x, unnest(knots_y) as y from calibrators where chosen
),

-- A calibrator is a line between each two knots, and flat beyond the ends.
segments as (
    select
        *,
        if(lag(x) over rising is null, 0, x) as score_from,
        coalesce((lead(y) over rising - y) / nullif(lead(x) over rising - x, 0), 0) as slope
    from knots
    window rising as (partition by agent_id, task_type order by x)
),

means as (
    select
        agent_id,
        task_type,
        sum(record_decisions) as decisions,
        ratio(exact_sum(record_decisions * (y + slope * greatest(score - x, 0))), decisions) as mean_score
    from (select agent_id, task_type, score, record_decisions, score as score_from from reliability_curves)
    asof join segments using (agent_id, task_type, score_from)
    group by agent_id, task_type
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
