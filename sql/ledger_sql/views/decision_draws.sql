/*
description = """Each decision with its draw for review, before any review queue. The draw is the logged one, or
else that of its twin: the decision of an earlier version on the same input."""
inputs = ["decisions", "vetted_outcomes"]
*/
-- A new version is sent to review whole. Beside the old one, only the inputs that the old one drew get a verdict,
-- and those are a fair sample of the new one's work too.
with unsampled as materialized (
    select decision_key, group_key, agent_version, day, id, forced, twin_drawn, twin_probability
    from decisions
    where twin_drawn is not null and coalesce(review_probability, 1) = 1
),

graded as (
    select decision_key, bool_or(not shared) as graded_itself
    from vetted_outcomes
    semi join unsampled using (decision_key)
    where certifies and (verifier = 'human' or exact)
    group by all
),

-- The twin's draw is followed on the days on which nobody works through the version's own.
following as (
    select *
    from unsampled
    left join graded using (decision_key)
    window same_day as (partition by group_key, agent_version, day)
    qualify not forced
        and bool_or(graded_itself is null) over same_day
        and coalesce(avg((graded_itself is true)::integer) filter (not twin_drawn) over same_day < 0.5, true)
),

-- Beyond the day's least chance a verdict adds little, so the draw is thinned to that chance.
followed as (
    select
        decision_key,
        min(twin_probability) over (partition by group_key, agent_version, day) as least_chance,
        twin_drawn and coalesce(lot_of('thinning ' || id) * twin_probability < least_chance, true) as drawn
    from following
)

select
    decisions.*,
    coalesce(drawn, review_drawn) as own_drawn,
    if(drawn is null, review_probability, least_chance) as own_probability
from decisions
left join followed using (decision_key)
