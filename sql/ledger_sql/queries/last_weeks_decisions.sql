-- The last seven days' decisions, of `$agent` or of all, for `changes` to replay. Each has the size
-- of its group and version, and the profile that the newest of those names.
with week as (
    select decision_id, agent_id, task_type, decided_at, profile_version, score, zone,
        review_probability
    from verdicts
    where status <> 'abstained' and coalesce(agent_id = $agent, true) and (
        undated
        or decided_at::date > (select max(decided_at)::date - 7 from verdicts where not undated)
    )
),
versioned as (
    select w.*, coalesce(trim(d.extra ->> 'agent_version'), '') as agent_version
    from decisions d join week w on w.decision_id = d.id
),
sizes as (
    select
        agent_id,
        task_type,
        agent_version,
        count(*) as decisions,
        max((decided_at, coalesce(profile_version, '')))[2] as newest_version,
        -- A larger week is sampled: about 100,000 decisions in all, and at least 200 per group.
        greatest(100000 / count(*) over (), 200) as quota
    from versioned
    group by agent_id, task_type, agent_version
),
drawn as (
    select * from versioned join sizes using (agent_id, task_type, agent_version)
    where (hash(decision_id) >> 32) / 4294967296 < quota / decisions
)
select
    w.newest_version, w.agent_id, w.task_type, w.agent_version, w.decisions, w.score, w.zone,
    w.review_probability, d.signals, coalesce(d.hold = 'forced', false) as forced,
    d.extra ->> 'slices' as slices
from decisions d join drawn w on w.decision_id = d.id
order by all
