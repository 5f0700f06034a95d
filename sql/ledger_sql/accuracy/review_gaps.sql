/*
description = "One row per group: its mature decisions that should have a verdict by now, and have none."
inputs = ["weighted_decisions", "group_names", "verdict_sources"]
key = ["agent_id", "task_type"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
sampled_count = ["count", "Mature decisions with a sampled verdict."]
backlog_count = ["count", "Mature decisions that were drawn for review, or lie in a queue that people left, and still wait."]
backlog_since = ["date", "The day of the oldest decision in the backlog."]
awaited_count = ["count", "Ungraded decisions that a lost verdict could belong to: all but those logged as not drawn."]
ungraded_count = ["count", "The decisions of the record that people could still grade."]
unwatched_days = ["count", "Days on which some zone had far fewer labels than its review rate promises."]
last_graded_decision_at = ["timestamp", "The time of the record's newest decision with a sampled verdict."]
all_undated = ["boolean", "None of the record's decisions has a date."]
*/
with gaps as (
    select
        group_key,
        how_many(mature and is_sampled(evidence)) as sampled_count,
        how_many(in_backlog) as backlog_count,
        min(day) filter (in_backlog) as backlog_since,
        how_many(mature and evidence = 'pending' and review_drawn is not false) as awaited_count,
        how_many(in_record and not seen and evidence <> 'void') as unseen_count,
        how_many(in_record and not seen and evidence <> 'void' and machine_exact) as exact_count,
        coalesce(list_unique(list(day) filter (unwatched)), 0) as unwatched_days,
        max(case when is_sampled(evidence) and in_record and not unwatched then decided_at end) as last_graded_decision_at,
        bool_and(undated or not in_record) as all_undated
    from (select *, mature and (review_drawn or owed) and evidence in ('pending', 'judge_only') as in_backlog from weighted_decisions)
    group by all
)

select gaps.*, agent_id, task_type, unseen_count - if(rests_on = 'exact', exact_count, 0) as ungraded_count
from gaps
join group_names using (group_key)
left join verdict_sources using (agent_id, task_type)
