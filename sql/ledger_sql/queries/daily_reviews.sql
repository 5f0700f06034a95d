-- The labels that each day had, and those that its review rates promised. Each zone is a series of its own, since a
-- team may keep up its queue and drop its spot checks. So is the whole group, where a thin zone's gap shows sooner.
with logged as (
    select
        group_key,
        zone,
        day,
        fraction_sum(coalesce(review_drawn::double, review_probability)) as logged_promise,
        how_many(review_drawn is null and review_probability is null) as unlogged,
        how_many(is_sampled(evidence)) as labels
    from classified
    where mature and not undated and evidence <> 'careless_reviewer'
    group by all
),

-- In a zone that the config does not list, all is reviewed.
zone_days as (
    select *, logged_promise + unlogged * coalesce(review_rate, 1) as promised
    from logged
    left join review_rates using (group_key, zone)
    where promised > 0
)

-- Where people grade whole items, an item is one chance of a label and not many.
select
    dense_rank() over (order by group_key, zone) - 1 as series,
    group_key,
    day,
    round(exact_sum(promised) / coalesce(any_value(mean_item_size), 1), 6) as promised,
    round(sum(labels) / coalesce(any_value(mean_item_size), 1), 6) as labels,
    list(zone) as zones
from zone_days
left join (from group_items join group_names using (agent_id, task_type)) using (group_key)
group by grouping sets ((group_key, zone, day), (group_key, day))
order by series, day
