/*
description = """The outcomes of answered decisions that are known by the end of the day. A decision's own verdict
stands over a shared one. A person's shared verdict is kept beside a machine's own, since people give the truth."""
inputs = ["outcomes"]
*/
with known as not materialized (
    select * from outcomes where known_at < $cutoff and not abstained
)

select *, false as beside_own from known where not shared
union all
select known.*, has_persons is not null as beside_own
from known
left join (
    select decision_key, bool_or(verifier = 'human') as has_persons from known where not shared and repeats_answer group by all
) using (decision_key)
where shared and (has_persons is null or verifier = 'human' and not has_persons)
