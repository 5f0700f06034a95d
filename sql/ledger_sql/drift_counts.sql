/*
description = """
All history's sampled outcomes since each group's baseline date, counted by lag, score band and
verdict. One row per source of verdicts, day of decision, zone and profile."""
inputs = ["groups", "drift_days", "summarised_drift_days"]
key = ["agent_id", "task_type", "verifier", "versioned", "decided_on", "zone", "profile_version"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
verifier = ["text", "Who graded."]
versioned = ["boolean", "Whether the verdicts came from a judge with a version."]
decided_on = ["date", "The day of the decisions."]
zone = "shared"
profile_version = ["text", "The profile that the decisions name."]
right_weight = ["number", "The mean, over the right ones, of 1 / the chance of review; 0 for one not drawn."]
wrong_weight = ["number", "The same over the wrong ones."]
square_weight = ["number", "The mean of its square, over all."]
mean_score = ["fraction", "Their mean score."]
cells = ["numbers", "Each is its count × 2^26 + its lag in days × 64 + its score band × 2 + 1 if wrong."]
*/
select days.*
from (from drift_days union all by name from summarised_drift_days) as days
join groups g using (agent_id, task_type)
where (baseline_date is null or decided_on >= baseline_date)
    -- The summary has every verifier, and people twice: with the decisions that they rechecked,
    -- for when the downstream check gives no sample, and without.
    and case verifier
        when 'human' then g.human_samples and g.downstream_samples = days.downstream_samples
        when 'downstream' then g.downstream_samples
        else g.monitor_samples
    end
