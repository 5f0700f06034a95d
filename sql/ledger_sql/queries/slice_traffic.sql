-- One row per group and value of one slice field: its decisions, and whether it is `untested`.
with days as (
    select group_key, day, value, count(*) as decisions, how_many(weight > 0) as labels from sliced group by all
),

-- The recent work is that of the latest days that hold 200 decisions.
dated as (
    select
        *,
        sum(decisions) over (partition by group_key order by day desc) - sum(decisions) over (partition by group_key, day) < 200
            as recent
    from days
),

counts as (
    select
        group_key,
        value,
        sum(decisions) as decisions,
        sum(labels) as labels,
        sum(if(recent, decisions, 0)) as lately,
        sum(if(recent, 0, decisions)) as earlier,
        4 * (max(day) - min(day)) < max(max(day)) over own_group - min(min(day)) over own_group as short_lived
    from dated
    group by group_key, value
    window own_group as (partition by group_key)
),

shares as (
    select
        *,
        lately / sum(lately) over own_group as recent_share,
        sum(if(value is null, 0, labels)) over own_group as field_labels,
        -- Most of the earlier work had values that came and went, as a batch number does.
        2 * sum(if(short_lived, earlier, 0)) over own_group > sum(earlier) over own_group as always_new
    from counts
    window own_group as (partition by group_key)
)

select
    group_key,
    value,
    decisions::bigint as decisions,
    labels < 30 and field_labels >= 30 and recent_share >= 0.1 and labels / field_labels < recent_share / 2
        and not always_new as untested
from shares
where value is not null
