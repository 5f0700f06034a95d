-- The decisions of each set that a table reports on, with those that are alike counted once.
with alike as materialized (
    select
        group_key, zone, zone_derived, conf_bucket, in_record, judged, weight, unsampled, unsettled, correct,
        evidence <> 'void' as standing,
        if(mature, stands_for, 0)::double as stands_for,
        if(labelled and settled, settled_weight, 0) as settled_weight,
        labelled and not sample_correct as wrong,
        if(labelled, item, null) as item,
        count(*) as repeats,
        fraction_sum(score) as score_sum
    from weighted_decisions
    group by all
),

scoped as (
    select
        scope,
        alike.* replace (
            if(scope in ('zone', 'own_zone'), zone, null) as zone,
            if(scope = 'bucket', conf_bucket, null) as conf_bucket,
            if(scope = 'record', settled_weight, weight) as weight,
            if(scope = 'record', unsettled, unsampled) as unsampled
        ),
        conf_bucket is not null as claimed,
        item_correlation,
        few_items_factor
    from alike
    join group_names using (group_key)
    join groups using (agent_id, task_type)
    left join group_items using (agent_id, task_type)
    cross join (values ('window'), ('bucket'), ('zone'), ('own_zone'), ('record')) scopes (scope)
    where case scope
        when 'bucket' then conf_bucket is not null
        when 'own_zone' then not zone_derived and (in_record or not renewed)
        when 'record' then in_record
        else true
    end
)

select
    *,
    dense_rank() over (order by scope, group_key, zone, conf_bucket) - 1 as set_number,
    sum(weight * repeats) over (partition by scope, group_key, zone, conf_bucket, item) - weight as others_weight,
    shared_variance(weight, if(item is null, 0, others_weight), item_correlation, few_items_factor) as shared
from scoped
