/*
description = """One row per group, stratum and kind of evidence: how many decisions each verdict stands
for, and which verdicts were left out. A stratum is a zone, a review rate, and a side of `record_since`."""
inputs = ["stratified_verdicts"]
key = ["agent_id", "task_type", "zone", "review_band", "in_record", "evidence"]
nullable_key = ["review_band"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
zone = "shared"
review_band = ["integer", "The logged review probability p as round(4 log2 p); -9999 for 0; null when not logged."]
in_record = ["boolean", "Decided since the group's baseline date, and since the change while drift is open."]
evidence = ["text", "The verifier that sampled them; or `hand_picked`, `errors_only`, `other_judge`, `pending` or `void`."]
decisions = "shared"
derived_count = ["count", "Decisions whose zone was not logged."]
attempts = "shared"
correct_count = "shared"
human_reviewed = ["count", "Attempts whose verdict is a person's."]
graded_count = "shared"
graded_correct_count = ["count", "Of those, the correct ones."]
weight = ["number", "The mature decisions that each of those stands for; null when they are left out."]
settled_count = ["count", "Of `graded_count`, the verdicts that have settled."]
settled_correct_count = ["count", "Of those, the correct ones."]
settled_weight = ["number", "The weight when only settled verdicts count."]
unsampled = ["boolean", "The stratum has no usable verdict, so its accuracy is unknown."]
last_outcome_at = ["timestamp", "The newest verdict of a kind that counts."]
*/
with counts as (
    select
        agent_id,
        task_type,
        zone,
        review_band,
        in_record,
        evidence,
        count(*) as decisions,
        how_many(zone_derived) as derived_count,
        count(correct) as attempts,
        how_many(correct) as correct_count,
        how_many(verifier = 'human' and correct is not null) as human_reviewed,
        how_many(mature) as mature_count,
        how_many(mature and sample_correct) as mature_correct_count,
        how_many(mature and settled) as mature_settled_count,
        how_many(mature and settled and sample_correct) as mature_settled_correct_count,
        max(sample_known_at) as newest_verdict_at
    from stratified_verdicts
    group by all
),

admitted as (
    select
        *,
        sum(mature_count) over stratum as stratum_size,
        -- Where nearly everything is graded, the choice of what to review hardly selects.
        ratio(sum(if(evidence in ('human', 'downstream', 'monitor', 'hand_picked'), mature_count, 0)) over stratum,
            stratum_size) >= $verifiers_complete_share as nearly_complete,
        summable(case
            when evidence = 'human' or (evidence = 'hand_picked' and nearly_complete) then $verifiers_human_weight
            when evidence = 'downstream' then $verifiers_downstream_weight
            when evidence = 'monitor' then $verifiers_monitor_weight
        end::double) as verifier_weight
    from counts
    window stratum as (partition by agent_id, task_type, zone, review_band, in_record)
)

select
    *,
    if(verifier_weight is null, 0, mature_count) as graded_count,
    if(verifier_weight is null, 0, mature_correct_count) as graded_correct_count,
    if(verifier_weight is null, 0, mature_settled_count) as settled_count,
    if(verifier_weight is null, 0, mature_settled_correct_count) as settled_correct_count,
    summable(ratio(verifier_weight * stratum_size, sum(verifier_weight * mature_count) over stratum)) as weight,
    summable(ratio(verifier_weight * stratum_size, sum(verifier_weight * mature_settled_count) over stratum))
        as settled_weight,
    evidence <> 'void' and coalesce(sum(verifier_weight * mature_count) over stratum, 0) = 0 as unsampled,
    case when verifier_weight is not null then newest_verdict_at end as last_outcome_at
from admitted
window stratum as (partition by agent_id, task_type, zone, review_band, in_record)
