/*
description = """One row per group and tolerance: 1%, 2%, 5%, 10% and the group's own. It says what the group's top
zone would take if that were the one tolerance."""
inputs = ["certificates", "automation"]
key = ["agent_id", "task_type", "tolerance"]
keep = "history"

[columns]
agent_id = "shared"
task_type = "shared"
tolerance = ["fraction", "The share of the unreviewed work that may be wrong."]
is_own = ["boolean", "The row's tolerance is the one that the config sets for the group."]
decisions = "shared"
certified_floor = ["fraction", "The floor that the top zone would have; null if none is certified."]
certified_share = ["fraction", "The share of decisions that the top zone would take, spot checks included."]
estimated_share = ["fraction", "The share that the top zone would probably take with many more labels and no block. This is no certificate. Null while nothing is graded."]
unreviewed_share = ["fraction", "`certified_share` less the spot checks: what could go unreviewed."]
estimated_unreviewed_share = ["fraction", "`estimated_share` less the spot checks."]
errors_per_1000 = ["number", "The wrong answers that the top zone would then let out unreviewed, in 1,000 of the group's decisions."]
trust_basis = "shared"
*/
with choices as (
    select
        certificates.*,
        decisions,
        trust_basis,
        -- The scorer uses no floor of a group that is retired, or has not earned trust.
        if(held_because in ('unearned', 'retired'), 0, coalesce(automation_share, 0)) as certified_share
    from certificates
    join automation using (agent_id, task_type)
    where score = 'shipped' and is_top
)

select
    *,
    certified_share * (1 - spot_check_rate) as unreviewed_share,
    estimated_share * (1 - spot_check_rate) as estimated_unreviewed_share,
    1000 * unreviewed_share * coalesce(error_rate, 0) as errors_per_1000
from choices
