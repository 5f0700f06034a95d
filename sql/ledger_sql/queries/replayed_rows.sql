-- The decisions of each record whose scores must be made again from their signals, by group.
with plans as (
    select "group", agent_id, task_type, usable_since
    from scoring_plans
    join group_names using (agent_id, task_type)
    where formulas is not null
),

-- An item's decisions stay in one fold, as in `signal_sample`.
items as (
    select "row", min(lot & 4294967295) over (partition by item) as item_shuffle
    from (select "row", item from weighted_decisions where in_record and item is not null)
    join decisions using ("row")
)

select
    agent_id,
    task_type,
    "row",
    epoch_us(decided_at) as decided_at,
    coalesce(item_shuffle, shuffle)::bigint as shuffle,
    score as claim,
    signals
from record_facts
join plans using ("group")
join (select "row", signals from decisions semi join plans using ("group")) using ("row")
left join items using ("row")
where not forced and coalesce(epoch_us(decided_at) >= usable_since, true)
-- Cross-fitting breaks ties by position, which must not depend on the order of arrival.
order by "group", coalesce(item_shuffle, record_facts.shuffle), record_facts.decided_at, record_facts.shuffle
