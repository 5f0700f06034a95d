-- The decisions of each record since it can be replayed, with what a certificate needs of them.
select
    group_key, decision_key, day, decided_at, undated, due_at, forced, zone_number, review_drawn, review_probability,
    sample_correct, machine_correct, machine_is_monitor, machine_exact, set_aside, graded_itself,
    person_right, person_wrong, exact_right, exact_wrong, reported, voided, cleared,
    sheet, sheet_day, queue_lot, as_logged, listed_on, score as claim, replays
from record_facts
join (
    select group_key, usable_since, formulas is not null as replays
    from scoring_plans
    join group_names using (agent_id, task_type)
) using (group_key)
where coalesce(epoch_us(decided_at) >= usable_since, true)
