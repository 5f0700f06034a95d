/*
description = """One row per task, verifier and judge version, over all time: which versions count.
It has no agent: a judge serves all agents on a task."""
inputs = ["judge_counts", "config_judges"]
key = ["task_type", "verifier", "judge_version"]
keep = "history"

[columns]
task_type = "shared"
verifier = ["text", "The verifier that the judge reports as."]
judge_version = ["text", "The version, as logged."]
agent_ids = ["texts", "The agents that the version graded."]
first_outcome_at = ["timestamp", "The time of the version's first outcome. The newest version is the last to appear."]
last_outcome_at = ["timestamp", "The time of the version's latest outcome."]
outcome_count = ["count", "Decisions that the version graded."]
settled_count = ["count", "Decisions that the version graded, and whose outcome has settled."]
is_current = ["boolean", "Named in the config, else the newest with enough settled outcomes, else the newest."]
comparable = ["boolean", "The version is current, or declared equivalent to the current one. Only such versions enter corrected figures."]
*/
with versions as (
    select
        task_type,
        verifier,
        judge_version,
        list_sort(list(agent_id)) as agent_ids,
        min(first_outcome_at) as first_outcome_at,
        max(last_outcome_at) as last_outcome_at,
        sum(outcome_count) as outcome_count,
        sum(settled_count) as settled_count
    from judge_counts
    group by all
),

configured as (
    select v.*, j.current as declared, coalesce(j.equivalent, []) as equivalent
    from versions v
    left join config_judges j
        on j.verifier = v.verifier and coalesce(j.task_type, v.task_type) = v.task_type
    qualify row_number() over (
        partition by v.task_type, v.verifier, v.judge_version order by j.task_type nulls last
    ) = 1
),

chosen as (
    select
        *,
        coalesce(declared, first_value(judge_version) over (
            partition by task_type, verifier
            order by settled_count >= $trust_min_outcomes desc, first_outcome_at desc, judge_version desc
        )) as current_version
    from configured
)

select
    *,
    judge_version = current_version as is_current,
    is_current or (
        list_contains(equivalent, judge_version)
        and (declared is not null or list_contains(equivalent, current_version))
    ) as comparable
from chosen
