/*
description = """One row per group, kind of work and reviewer: their latest verdicts on the window's decisions.
A kind of work is a band of scores, a machine's verdict, and whether the review was forced or hand-picked."""
inputs = ["decisions", "outcomes", "group_names", "group_items"]
key = ["agent_id", "task_type", "work", "reviewer_id"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
work = ["integer", "The number of the kind of work."]
reviewer_id = ["text", "The reviewer."]
graded_count = ["count", "The reviewer's verdicts."]
error_count = ["count", "The reviewer's verdicts that found an error."]
compared_count = ["count", "Other reviewers' verdicts on the same decisions."]
agreed_count = ["count", "Other reviewers' verdicts on the same decisions that agree."]
dispersion = ["number", "How many of the group's verdicts count as one."]
first_day = ["date", "The day of the reviewer's first verdict."]
*/
with latest as materialized (
    select decision_key, reviewer_id, max(authority) as authority
    from outcomes
    where verifier = 'human' and reviewer_id is not null and not shared and not abstained and known_at < $cutoff
        and decided_at < $cutoff and (undated or decided_at >= $window_start)
    group by all
    having not is_void(max(outcomes.authority))
),

machines as (
    select decision_key, correct_of(max(authority)) as machine_correct
    from outcomes
    semi join latest using (decision_key)
    where verifier <> 'human' and not shared and known_at < $cutoff
    group by all
),

verdicts as (
    select
        group_key,
        reviewer_id,
        authority,
        6 * score_band(score)::integer + 2 * coalesce(machine_correct::integer, 2)
            + (forced or review_drawn is false)::integer as work,
        count(*) over (partition by decision_key) - 1 as compared,
        count(*) over (partition by decision_key, correct_of(authority)) - 1 as agreed
    from latest
    join decisions using (decision_key)
    left join machines using (decision_key)
)

select
    agent_id,
    task_type,
    work,
    reviewer_id,
    coalesce(dispersion, 1) as dispersion,
    count(*) as graded_count,
    how_many(not correct_of(authority)) as error_count,
    sum(compared) as compared_count,
    sum(agreed) as agreed_count,
    utc_day(min(known_at_of(authority))) as first_day
from verdicts
join group_names using (group_key)
left join group_items using (agent_id, task_type)
group by all
