/*
description = "One row per group in the window: its plain totals, and the policy that applies to it."
inputs = ["daily_accuracy", "window_decisions", "group_names", "config_baselines", "agent_versions"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
decisions = "shared"
abstained_count = "shared"
attempts = "shared"
correct_count = "shared"
pending_count = "shared"
overdue_count = ["count", "Pending decisions whose `due_at` has passed."]
first_day = ["date", "The group's first day of dated decisions in the window."]
human_samples = ["boolean", "People report successes too, and so give a sample."]
downstream_samples = ["boolean", "The downstream check reports successes too, and so gives a sample."]
monitor_samples = ["boolean", "The monitor reports successes too, and so gives a sample."]
baseline_date = ["date", "The latest baseline date in the config that has come."]
next_baseline_date = ["date", "The earliest baseline date in the config that has yet to come."]
agent_version = ["text", "The version that the group's record is about."]
version_since = ["date", "The recorded version's first day, if the window holds another."]
renewed = ["boolean", "The group has a baseline date, or the window holds another version."]
*/
with totals as (
    select
        agent_id,
        task_type,
        sum(decisions) as decisions,
        sum(abstained_count) as abstained_count,
        sum(attempts) as attempts,
        sum(correct_count) as correct_count,
        sum(pending_count) as pending_count,
        sum(overdue_count) as overdue_count,
        min(day) as first_day
    from daily_accuracy
    group by agent_id, task_type
),

-- Each verifier's own verdicts. The verifier is null for verdicts that are in no sample, such as an old judge's.
verifier_counts as (
    select
        group_key,
        sampled_by as verifier,
        count(*) as attempts,
        how_many(sampler_correct) as correct_count,
        how_many(coalesce(review_drawn, sampled_by = 'human' and review_probability > 0)) as drawn_count
    from window_decisions
    where correct is not null
    group by group_key, sampled_by
),

-- One stray success proves nothing, however few the verdicts.
roles as (
    select
        agent_id,
        task_type,
        bool_or(verifier = 'monitor' and v.correct_count > 1
            and v.correct_count / v.attempts >= $verifiers_monitor_success_share) as monitor_succeeds,
        -- Many failures, no sign of a draw, and silence on the rest: that is a list of complaints.
        list(verifier) filter (
            verifier is not null and v.correct_count <= 1 and v.attempts >= $verifiers_min_complaints
            and 2 * drawn_count < v.attempts and decisions - set_aside > 2 * v.attempts
        ) as complainers
    from (
        select *, sum(if(verifier is null, attempts, 0)) over (partition by agent_id, task_type) as set_aside
        from verifier_counts
        join group_names using (group_key)
    ) v
    join totals using (agent_id, task_type)
    group by agent_id, task_type
),

baselines as (
    select
        t.agent_id,
        t.task_type,
        max(b.date) filter (b.date <= $as_of) as baseline_date,
        min(b.date) filter (b.date > $as_of) as next_baseline_date
    from totals t
    join config_baselines b
        on b.agent_id = t.agent_id and coalesce(b.task_type, t.task_type) = t.task_type
    group by all
),

versions as (
    select
        agent_id,
        task_type,
        agent_version,
        case when count(*) over (partition by agent_id, task_type) > 1 then first_day end as version_since
    from agent_versions
    qualify rank = $version_rank
)

-- Where the config lists who reports only errors, `decision_verdicts` has already left them out.
select
    *,
    $verifiers_errors_only::varchar[] is not null as declared,
    declared or not coalesce(list_contains(complainers, 'human'), false) as human_samples,
    declared or not coalesce(list_contains(complainers, 'downstream'), false) as downstream_samples,
    declared or coalesce(monitor_succeeds, false) as monitor_samples,
    coalesce(baseline_date, version_since) is not null as renewed
from totals
left join roles using (agent_id, task_type)
left join baselines using (agent_id, task_type)
left join versions using (agent_id, task_type)
