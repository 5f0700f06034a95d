/*
description = """The decisions of each group's record, each with a fixed random draw, from which
bounded samples are taken."""
inputs = ["weighted_verdicts"]
keep = "view"
*/
select
    decision_id,
    agent_id,
    task_type,
    decided_at,
    profile_version,
    score,
    weight,
    settled,
    case when weight is not null then sample_correct end as correct,
    -- Hashed twice, to be independent of the holdout's order.
    (hash(hash(decision_id)) >> 32) / 4294967296 as draw,
    (hash(hash(decision_id)) & 4294967295)::bigint as shuffle
from weighted_verdicts
where in_record
