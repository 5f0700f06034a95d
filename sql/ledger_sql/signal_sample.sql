/*
description = """A bounded sample of each group's record, with signals as logged: labels to fit and
replay on, and other decisions to show where the traffic lies and which formula made the newest claims."""
inputs = ["sample_frame", "scoring_activity", "sample_quotas", "decisions"]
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
with chances as (
    select
        f.*,
        least(1, greatest(
            -- Drawing in proportion to weight leaves a sample of nearly equal weights.
            case when weight is not null then if(label_count <= quota, 1, quota * weight / label_weight) end,
            quota / 2 / record_decisions,
            case when utc_day(decided_at) = last_day then 50 / last_day_decisions end
        )) as chance
    from sample_frame f
    join (from scoring_activity join sample_quotas using (agent_id, task_type)) using (agent_id, task_type)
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
