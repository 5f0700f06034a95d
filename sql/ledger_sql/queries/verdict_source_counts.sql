-- One row per group in the window: how its people's and its machines' verdicts cover its record, and where they differ.
with marked as not materialized (
    select
        group_key,
        day,
        by_person,
        hand_picked,
        machine_exact,
        sample_correct as person,
        machine_verdict(machine_correct, machine_is_monitor, downstream_samples, monitor_samples) as machine,
        recorded_version and coalesce(day >= baseline_date, true) and status in ('graded', 'pending') as in_record,
        undated or coalesce(epoch_us(decided_at) <= epoch_us($cutoff) - round(maturity_hours * 3.6e9), true) as mature
    from window_decisions
    join (
        from group_names join groups using (agent_id, task_type) join resolution_lag using (agent_id, task_type)
    ) using (group_key)
),

kinds as (
    select
        * exclude (day),
        machine is not null as judged,
        by_person and not hand_picked as sampled,
        if(in_record, count(*), 0) as n,
        min(day) as first_day
    from marked
    group by group_key, by_person, hand_picked, machine_exact, person, machine, in_record, mature
),

counts as (
    select
        group_key,
        total(if(mature, n, 0)) as mature_count,
        total(if(mature and judged, n, 0)) as mature_judged,
        total(if(judged, n, 0)) as machine_count,
        total(if(judged and not by_person, n, 0)) as machine_only,
        total(if(judged and not machine_exact, n, 0)) as inexact_count,
        total(if(sampled, n, 0)) as people_count,
        total(if(sampled and machine is not false, n, 0)) as unfailed_count,
        total(if(sampled and machine is not false and person, n, 0)) as unfailed_right,
        total(if(sampled and judged, n, 0)) as checked_count,
        total(if(by_person and judged, n, 0)) as compared_count,
        total(if(hand_picked and judged, n, 0)) as picked_count,
        total(if(by_person and machine <> person, n, 0)) as disagreed_count,
        total(if(sampled and judged and not person, n, 0)) as error_count,
        total(if(sampled and machine and not person, n, 0)) as missed_count,
        total(if(sampled and not machine and person, n, 0)) as false_alarm_count,
        min(first_day) filter (by_person and machine <> person) as first_disagreement_on
    from kinds
    group by group_key
)

select
    agent_id,
    task_type,
    first_disagreement_on,
    columns('_(count|judged|only|right)$')::bigint,
    -- A machine's verdicts are a fair sample if that is declared, or if it grades nearly everything.
    random_sample or mature_judged >= $verifiers_complete_share * mature_count as machine_is_fair,
    group_key
from counts
join group_names using (group_key)
join group_settings using (agent_id, task_type)
