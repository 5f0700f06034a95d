/*
description = """The pieces of each group's chosen calibrator, which is linear between its knots and flat beyond them.
A score lies in the last piece whose `place` is at most the group's `origin` plus the score. With the groups laid apart
on one axis like this, an ASOF join needs only one key, which is much quicker."""
inputs = ["calibrators"]
*/
select *, origin + x as place, coalesce(ratio(lead(y) over knots - y, lead(x) over knots - x), 0) as slope
from (
    select agent_id, task_type, origin, unnest([-1] || knots_x) as x, unnest([knots_y[1]] || knots_y) as y
    from (select *, 3 * row_number() over (order by agent_id, task_type) as origin from calibrators where chosen)
)
window knots as (partition by origin order by x)
