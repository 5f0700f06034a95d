/*
description = """A larger sample like `signal_sample`, for the groups whose floors in force rest on a
replay, and whose quota left labels out."""
inputs = ["sample_frame", "scoring_activity", "scoring_plans", "decisions"]
key = ["agent_id", "task_type", "decided_at", "shuffle"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
decided_at = ["timestamp", "When it was decided."]
shuffle = ["integer", "A hash that breaks ties and deals folds."]
profile_version = ["text", "The profile that it names."]
score = ["fraction", "The claim as logged."]
correct = ["boolean", "Its verdict, if that is in the corrected sample."]
weight = ["number", "The verdict's corrected weight, over its chance of being in this sample."]
stands_for = ["number", "One over that chance."]
settled = ["boolean", "The verdict is settled."]
from_scorer = ["boolean", "It was logged with a calibrated confidence, as the scorer does."]
forced = ["boolean", "The scorer forced its review, whatever the score."]
signal_names = ["text", "Its signals' names, as a JSON array."]
signal_values = ["numbers", "Their values."]
*/
with resampled_groups as (
    select agent_id, task_type, label_count, record_decisions
    from scoring_plans
    join scoring_activity using (agent_id, task_type)
    where resampled
),

chances as (
    select
        f.*,
        -- Ungraded decisions only show where the traffic lies, which takes fewer.
        least(1, if(
            weight is null,
            $weights_max_sample / 2 / (record_decisions - label_count),
            $weights_max_sample / label_count
        )) as chance
    from sample_frame f
    join resampled_groups using (agent_id, task_type)
),

drawn as (
    select * from chances where draw < chance
)

select
    s.* replace (s.weight / chance as weight),
    1 / chance as stands_for,
    d.calibrated_confidence is not null as from_scorer,
    coalesce(case when contains(d.extra, 'forced') then (d.extra ->> 'hold') = 'forced' end, false) as forced,
    to_json(json_keys(d.signals)) as signal_names,
    json_extract_string(d.signals, '$.*')::double[] as signal_values
from decisions d
join drawn s on s.decision_id = d.id
where d.decided_at >= $window_start or d.undated
