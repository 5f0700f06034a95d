/*
description = "One row per group and zone: how often it is right, and how many wrong answers went through."
inputs = ["review_strata", "historical_accuracy", "group_zones", "estimates"]
key = ["agent_id", "task_type", "zone"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
zone = "shared"
zone_derived = ["boolean", "Some of these decisions logged no zone, and were placed by the config's floors."]
tolerance = ["fraction", "The highest error rate that the config tolerates here. For a tolerance of all decisions, that over the zone's share of them."]
decisions = "shared"
attempts = "shared"
correct_count = "shared"
pending_count = "shared"
empirical_rate = "shared"
human_reviewed = ["count", "Attempts whose verdict is a person's."]
human_review_rate = ["fraction", "The share of the decisions whose verdict is a person's."]
accuracy = "shared"
accuracy_low = "shared"
accuracy_high = "shared"
graded_count = "shared"
effective_count = "shared"
unknown_share = "shared"
known_errors = ["count", "Wrong verdicts from any verifier."]
expected_errors = ["number", "About how many of the zone's decisions were wrong, graded or not."]
expected_errors_low = ["number", "The lower end of the 95% interval of `expected_errors`."]
expected_errors_high = ["number", "The upper end of the 95% interval of `expected_errors`."]
trust_basis = "shared"
*/
with sums as (
    select
        agent_id,
        task_type,
        zone,
        sum(derived_count) > 0 as zone_derived,
        sum(if(evidence = 'void', 0, decisions)) as standing,
        -- A verdict that corrected figures do not believe leaves the decision's truth open.
        sum(if(evidence in ('judge_only', 'careless_reviewer', 'other_judge'), correct_count, 0)) as doubted_passes,
        sum(if(evidence = 'judge_only', attempts - correct_count, 0)) as doubted_failures,
        sum(human_reviewed) as human_reviewed
    from review_strata
    group by agent_id, task_type, zone
),

zones as (
    select
        *,
        attempts - correct_count - doubted_failures as least_errors,
        pending_count + doubted_passes + doubted_failures as open_count,
        decisions / sum(decisions) over (partition by agent_id, task_type) as share
    from sums
    join (from estimates where scope = 'zone') using (agent_id, task_type, zone)
)

select
    zones.*,
    label_count as graded_count,
    tolerated_rate(group_zones.tolerance, of_all, share) as tolerance,
    ratio(correct_count, attempts) as empirical_rate,
    ratio(human_reviewed, decisions) as human_review_rate,
    attempts - correct_count as known_errors,
    errors_among(standing, accuracy, least_errors, open_count) as expected_errors,
    errors_among(standing, accuracy_high, least_errors, open_count) as expected_errors_low,
    errors_among(standing, accuracy_low, least_errors, open_count) as expected_errors_high,
    trust_basis
from zones
join (select agent_id, task_type, trust_basis from historical_accuracy) using (agent_id, task_type)
left join group_zones using (agent_id, task_type, zone)
