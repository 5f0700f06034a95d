-- For miscalibrated groups that log no signals, the evidence tags that go with a real difference in
-- accuracy, the clearest first. Each tag's difference is pooled over the buckets and tested (Cochran, 1954).
with buckets as (
    select
        *,
        effective_with * effective_without / (effective_with + effective_without) as weight,
        (effective_with * accuracy_with + effective_without * accuracy_without) / (effective_with + effective_without) as rate
    from evidence_audit
    semi join (from calibration_summary where assessment in $miscalibrated) using (agent_id, task_type)
    anti join signal_audit using (agent_id, task_type)
    where difference is not null
)

select
    agent_id,
    task_type,
    tag,
    sum(summable(weight * difference)) / sum(summable(weight)) as effect,
    sum(summable(weight * rate * (1 - rate))) as variance,
    sum(summable(weight * difference)) / sqrt(variance) as z,
    if(effect < 0, 'less', 'more') as trust,
    sum(graded_with)::bigint as graded,
    sum(decisions_with)::bigint as decisions,
    count(*) over (partition by agent_id, task_type) as tags_tested
from buckets
group by agent_id, task_type, tag
-- Below this the normal tail is too thin: a rare tag would be blamed for two errors.
having variance >= 3
qualify abs(effect) >= $calibration_negligible_gap
order by agent_id, task_type, abs(z) desc, tag
