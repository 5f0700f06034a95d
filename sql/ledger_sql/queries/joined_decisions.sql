-- The input `decisions` of one shard: each decision with its group, day, score and zone. Nothing here depends on
-- the day that is built. The config's floors are written into it as one CASE.
with scored as (
    select
        *,
        not abstained and claimed_confidence is not null as claimed,
        -- A decision with no claim gets a placeholder, so that it can be weighted and charted like any other.
        without_noise(case
            when abstained then null
            when claimed_confidence is not null then claimed_confidence / 100
            when signals is not null then 0.5
            else $unstated_score
        end) as score
    from decisions
    join group_names using (agent_id, task_type)
)

select
    group_key,
    id,
    decided_at,
    utc_day(decided_at) as day,
    undated,
    due_at,
    abstained,
    claimed,
    claimed_confidence,
    score,
    case when claimed then least(floor(score * 1e6 + 0.5)::integer // 100000, 9) * 10 end::tinyint as conf_bucket,
    coalesce(zone, if(not abstained and not claimed, $review_zone, $zone_by_score)) as zone,
    scored.zone is null and score is not null as zone_derived,
    review_probability,
    review_drawn,
    coalesce(hold = 'forced', false) as forced,
    calibrated_confidence is not null as from_scorer,
    profile_version,
    agent_version,
    evidence_sources,
    experience_id,
    signals,
    hash(hash(id)) as lot,
    -- A hash settles ties in time, and orders the undated decisions, which come last.
    if(undated, (1::bigint << 62) + (hash(id) >> 8)::bigint, epoch_ms(decided_at) * 16384 + (hash(id) % 16384)::bigint)
        as turn,
    twins.input_id,
    twins.answer,
    coalesce(repeats_answer, false) as repeats_answer,
    twin_drawn,
    twin_probability,
    extra,
    logged_id
from scored
left join twins using (id)
