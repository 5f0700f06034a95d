/*
description = """The verdicts without abstentions, each with its corrected weight (null when it is not
in the sample) and its side of the holdout."""
inputs = ["stratified_verdicts", "review_strata", "holdout_starts"]
keep = "view"
*/
select
    v.*,
    case when mature then s.weight end as weight,
    s.unsampled,
    coalesce(holdout_order(decision_id, decided_at, v.undated) > last_trained, false) as holdout
from stratified_verdicts v
join review_strata s
    on s.agent_id = v.agent_id and s.task_type = v.task_type and s.zone = v.zone
    and s.review_band is not distinct from v.review_band and s.in_record = v.in_record and s.evidence = v.evidence
left join holdout_starts h on h.agent_id = v.agent_id and h.task_type = v.task_type and h.undated = v.undated
