-- The answered decisions of the groups that have a stored draw, each with its lots and whether it is graded.
with marks as (
    select
        decision_key,
        bool_or(certifies and (verifier = 'human' or exact)) as graded,
        bool_or(from_sheet and not shared) as from_sheet
    from vetted_outcomes
    semi join stored_draws using (group_key)
    group by all
)

select
    decision_key,
    group_key,
    agent_version,
    decided_at,
    due_at,
    day,
    score,
    zone,
    random_sample,
    own_drawn as review_drawn,
    own_probability as review_probability,
    graded is true as graded,
    from_sheet is true as from_sheet,
    id_lot,
    input_lot
from decision_draws
join (from queue_lots semi join stored_draws using (group_key)) using (decision_key, group_key)
join (from group_names join group_settings using (agent_id, task_type)) using (group_key)
left join marks using (decision_key)
where decided_at < $cutoff
order by decision_key
