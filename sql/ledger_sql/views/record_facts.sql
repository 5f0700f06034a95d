/*
description = """All that a certificate needs of each answered decision of a group's recorded version, since its
baseline date. A record has no window, so old decisions count too."""
inputs = ["decision_verdicts", "group_names", "groups"]
*/
select
    decision_verdicts.* replace (
        own_drawn as review_drawn,
        own_probability as review_probability,
        case when claimed or score = $unstated_score then score end as score
    ),
    coalesce(list_position($zone_names, zone) - 1, -1)::tinyint as zone_number
from decision_verdicts
join (select group_key, baseline_date from groups join group_names using (agent_id, task_type)) using (group_key)
where recorded_version and not abstained and not annulled and coalesce(day >= baseline_date, true)
