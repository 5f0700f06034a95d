-- The view `outcomes`: the stored outcomes, each with the `id` of the decision that it names.
with ids as not materialized (
    select id from stored_decisions union all select logged_id from graded_rows
),

-- pandas writes 171 as 171.0 once a column has a blank. A float of over 15 digits is rounded, so it is left alone.
decimal_ids as materialized (
    select distinct id from ids where suffix(id, '.0') and regexp_full_match(id, '\D*\d{1,15}\.0')
),

-- Where the decisions have both spellings, each outcome keeps its own.
only_decimal as (
    select id[:-3] as id from decimal_ids
    except
    select id from ids where id in (select id[:-3] from decimal_ids)
),

respelled as (
    select * replace (case
        when suffix(decision_id, '.0') and regexp_full_match(decision_id, '\D*\d{1,15}\.0')
            and decision_id not in (from decimal_ids) then decision_id[:-3]
        when decision_id in (from only_decimal) then decision_id || '.0'
        else decision_id
    end as decision_id)
    from stored_outcomes
),

-- An outcome may name a graded row by the id that it was logged with, if that is no other decision's.
logged_ids as (
    select logged_id, min(id) as named_id
    from graded_rows
    where logged_id not in (select id from stored_decisions where id in (select logged_id from graded_rows))
    group by logged_id
    having count(*) = 1
)

select respelled.* replace (
    if(decision_id in (from disputed_ids), 'disputed id: ' || decision_id, coalesce(named_id, decision_id)) as decision_id
)
from respelled
left join logged_ids on logged_id = decision_id
