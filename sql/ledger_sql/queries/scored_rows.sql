-- The rows of `scored_decisions`, given the `replayed` scores of the groups that need a replay.
with plans as (
    select "group", usable_since, formulas is not null as replays
    from scoring_plans
    join group_names using (agent_id, task_type)
),

weights as (
    select "row", item, weight, case when labelled then sample_correct end as weighted_correct
    from weighted_decisions
    where in_record
)

select
    "group", "row", day, decided_at, undated, due_at, forced, zone_number, review_drawn, review_probability,
    sample_correct, machine_correct, machine_is_monitor, machine_exact, set_aside, graded_itself,
    person_right, person_wrong, exact_right, exact_wrong, reported, voided, cleared,
    sheet, sheet_day, queue_lot, as_logged, listed_on,
    weights.item, weight, weighted_correct,
    if(replays, replayed.in_force, record_facts.score) as score_in_force,
    if(replays, replayed.shipped, record_facts.score) as score
from record_facts
join plans using ("group")
left join weights using ("row")
left join replayed using ("row")
where coalesce(epoch_us(decided_at) >= usable_since, true)
    and (forced or if(replays, coalesce(replayed.shipped, replayed.in_force), record_facts.score) is not null)
