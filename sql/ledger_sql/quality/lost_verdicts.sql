/*
description = """One row per group that may have lost verdicts: quarantined rows, refused files, and
verdicts of `wrong` that name no decision. A floor must hold even if they were all errors in its zone."""
inputs = ["rejected", "source_tallies", "source_days", "matched_outcomes", "review_gaps", "groups"]
key = ["agent_id", "task_type"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
lost_count = ["number", "The lost verdicts that the group is charged with."]
lost_share = ["number", "The lost verdicts as a share of the group's verdicts."]
*/
with graded as (
    select agent_id, task_type, attempts from groups where attempts > 0
),

matched as (
    select distinct source, agent_id, task_type from matched_outcomes where matched_count > 0
),

-- The groups that each source grades. A source of outcomes from which nothing has matched could be about any.
fed as materialized (
    select *, as_cells(agent_id) as agent_cells, as_cells(task_type) as task_cells
    from (
        from matched
        union all
        select source, agent_id, task_type
        from (from source_tallies anti join matched using (source) where kind <> 'decisions')
        cross join graded
    )
    join graded using (agent_id, task_type)
),

quarantined as materialized (
    select row_number() over () as number, source, as_cells(raw) as cells
    from rejected
    semi join fed using (source)
    where coalesce(read_on >= utc_day($window_start), true)
        or exists (from source_days where kind = 'decisions' and undated)
),

-- A row is charged to the groups whose names are whole cells of it. A name inside other text, such as `qa` in an id
-- or a note, must not clear the other groups.
named as materialized (
    select number, agent_id, task_type
    from (select *, unnest(list_distinct(string_split(cells, ','))) as cell from quarantined) as rows
    join fed on fed.source = rows.source and split_part(agent_cells, ',', 2) = cell
    where contains(cells, agent_cells)
    qualify contains(cells, task_cells) or not bool_or(contains(cells, task_cells)) over (partition by number, agent_cells)
),

-- The verdicts of `wrong` that came in the window, and that name no decision.
unmatched_errors as (
    select source, greatest(least(logged - coalesce(found, 0), recent - coalesce(recent_found, 0)), 0) as count
    from (
        select source, sum(wrong_count) as logged, total(if(day >= utc_day($window_start), wrong_count, 0)) as recent
        from source_days
        where kind = 'outcomes' and day <= $as_of
        group by all
    )
    left join (
        select source, sum(wrong_count) as found, sum(recent_wrong_count) as recent_found from matched_outcomes group by all
    ) using (source)
),

-- Each source's lost verdicts that name no group.
pools as (
    select source, sum(count) as pool
    from (select source, 1 as count from quarantined anti join named using (number) union all from unmatched_errors)
    group by all
),

-- Such a verdict could be anyone's. Each group is charged twenty times its even share, so that at most a twentieth
-- of the fleet's verdicts lie in groups that are undercharged. Nobody knows what a refused file holds. It may have
-- all the verdicts that are awaited, or be as large as the source's other files, with decisions of its own.
charges as (
    select
        agent_id,
        task_type,
        coalesce(pool, 0) * attempts / sum(attempts) over (partition by source) as even_share,
        least(coalesce(pool, 0), 20 * even_share, greatest(even_share, awaited_count)) as from_pool,
        if(kind = 'decisions', attempts * refused_files / greatest(files - refused_files, 1), 0) as as_other_files,
        round(greatest(from_pool, if(refused_files > 0, greatest(awaited_count, as_other_files), 0)), 6) as charge
    from fed
    left join pools using (source)
    left join source_tallies using (source)
    left join review_gaps using (agent_id, task_type)
)

select agent_id, task_type, round(sum(charge::decimal(24, 6)), 6)::double as lost_count, lost_count / attempts as lost_share
from (select agent_id, task_type, charge from charges union all select agent_id, task_type, 1 from named)
join graded using (agent_id, task_type)
group by agent_id, task_type, attempts
having lost_count > 0
