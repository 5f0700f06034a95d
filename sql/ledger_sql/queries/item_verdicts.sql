-- The window's graded decisions with their spare columns, in the groups in which some spare value repeats. A verdict
-- that many repeats of one input share is still one verdict, so shared verdicts are here too.
with verdicts as (
    select decision_key, max(authority) as verdict
    from known_outcomes
    semi join candidates using (group_key)
    where decided_at < $cutoff and (undated or decided_at >= $window_start)
    group by all
)

select
    group_key,
    score_band(score) as score_band,
    decided_at,
    day,
    correct_of(verdict) as correct,
    verifier_of(verdict) = 'human' as by_person,
    columns('^spare:')
from decisions
join verdicts using (decision_key)
where not is_void(verdict)
