/*
description = """The known outcomes, each marked with what it may be used for. An outcome is `believed` unless it is
from an old judge or a flagged reviewer, and `usable` for accuracy unless its verifier reports only errors."""
inputs = ["known_outcomes", "group_names", "group_settings", "judge_versions", "reviewer_audit"]
*/
with baselines as (
    select group_key, max(date) as baseline_date
    from group_names
    join config_baselines baseline
        on baseline.agent_id = group_names.agent_id
        and coalesce(baseline.task_type, group_names.task_type) = group_names.task_type
    where date <= $as_of
    group by all
),

rules as (
    select group_key, untuned, baseline_date
    from group_names
    join group_settings using (agent_id, task_type)
    left join baselines using (group_key)
),

old_judges as (
    select group_key, verifier, judge_version, true as superseded
    from judge_versions
    join group_names using (task_type)
    where not comparable
)

select
    known_outcomes.*,
    verifier = 'human' and flagged is true as careless,
    superseded is null and not careless as believed,
    list_contains($verifiers_errors_only::varchar[], verifier) is true as errors_only,
    believed and not errors_only as usable,
    -- A version may have been tuned on the verdicts that were known before it first ran.
    believed and (not shared or untuned or (predates_version or utc_day(known_at) < baseline_date) is not true)
        as certifies
from known_outcomes
join rules using (group_key)
left join old_judges using (group_key, verifier, judge_version)
left join (select reviewer_id, flagged from reviewer_audit where flagged) using (reviewer_id)
