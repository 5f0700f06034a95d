/*
description = "One row per group, for its dated and its undated verdicts: where the holdout begins."
inputs = ["stratified_verdicts"]
key = ["agent_id", "task_type", "undated"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
undated = ["boolean", "For the undated decisions."]
last_trained = ["integer", "The last `holdout_order` that is not held out."]
*/
select
    agent_id,
    task_type,
    undated,
    quantile_disc(holdout_order(decision_id, decided_at, undated), 1 - $calibration_holdout_share) as last_trained
from stratified_verdicts
where mature and in_record and evidence in ('human', 'downstream', 'monitor', 'hand_picked')
group by all
