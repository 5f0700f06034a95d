/*
description = """A bounded sample of each group's record, by group and oldest first: labels to fit and replay on,
and other decisions to show where the traffic lies and which formula made the newest claims."""
inputs = ["weighted_decisions", "decisions", "item_folds", "group_names", "scoring_activity", "sample_quota"]
keep = "internal"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
decided_at = ["integer", "When it was decided, in microseconds since the epoch."]
item = ["integer", "A number that all decisions about one item share, and that rises with time."]
shuffle = ["integer", "A hash that assigns folds, the same for all decisions about one item."]
profile_version = ["text", "The profile that the decision names."]
claim = ["fraction", "The claim as logged; null where none was made."]
weight = ["number", "The verdict's corrected weight, over its chance of being in this sample; 0 with no verdict."]
correct = ["number", "1 where the corrected sample has the decision as right, and else 0."]
stands_for = ["number", "One over the decision's chance of being in this sample."]
settled = ["boolean", "The verdict is settled."]
from_scorer = ["boolean", "The decision was logged with a calibrated confidence, as the scorer does."]
forced = ["boolean", "The scorer forced a review, whatever the score."]
signals = ["text", "The signals as logged, as a JSON object."]
*/
with rates as (
    select
        group_key, agent_id, task_type, last_day,
        -- Drawing in proportion to weight leaves a sample of nearly equal weights.
        if(label_count > quota, quota / label_weight, 1e18) as per_weight,
        quota / 2 / record_decisions as any_decision,
        -- About 50 of the newest day's decisions are always taken, to show which formula is in force.
        50 / last_day_decisions as on_last_day
    from scoring_activity
    join group_names using (agent_id, task_type)
    cross join sample_quota
    -- A group that logs no signals and names no profile has no formula to find or to fit.
    where profile_version is not null or group_key in (select distinct group_key from decisions where signals is not null)
),

chances as (
    select *, least(greatest(per_weight * weight, any_decision, if(day = last_day, on_last_day, 0)), 1) as chance
    from decisions
    join (select decision_key, item, weight, settled, labelled, sample_correct from weighted_decisions where in_record) using (decision_key)
    join rates using (group_key)
)

select
    agent_id,
    task_type,
    epoch_us(decided_at) as decided_at,
    coalesce(item, turn) as item,
    coalesce(item_shuffle, lot & 4294967295) as shuffle,
    profile_version,
    case when claimed then score end as claim,
    weight / chance as weight,
    (labelled and sample_correct) is true as correct,
    1 / chance as stands_for,
    settled is true as settled,
    from_scorer,
    forced,
    signals
from chances
left join item_folds using (item)
-- A decision keeps its lot, so a larger chance only adds to a sample.
where lot >> 32 < chance * 4294967296
order by turn
