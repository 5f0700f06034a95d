-- The rows of `drift_windows` whose drop the drift test does not confirm, each with the first day of
-- the unbroken run on which the drop has shown.
with unconfirmed as (
    from drift_windows
    semi join (from drift_status where not drift_open) using (agent_id, task_type)
    -- Plain rates mix the judges, so a new one would read as a drop.
    semi join (from historical_accuracy where other_judge_count = 0) using (agent_id, task_type)
    where dropped
),

-- A day counts in the comparison of each later day that it is young enough for.
replayed as (
    select agent_id, task_type, day + age::integer as compared_on, age < $audit_recent_days as recent, attempts, correct_count
    from daily_accuracy
    semi join unconfirmed using (agent_id, task_type)
    cross join range($audit_recent_days + $audit_baseline_days) ages(age)
    where compared_on < $window_end
),

drops as (
    select agent_id, task_type, compared_on
    from replayed
    group by agent_id, task_type, compared_on
    having round(ratio(sum(correct_count) filter (not recent), sum(attempts) filter (not recent))
        - ratio(sum(correct_count) filter (recent), sum(attempts) filter (recent)), 12) >= $audit_drop
    qualify $window_end - compared_on = row_number() over (partition by agent_id, task_type order by compared_on desc)
)

select unconfirmed.*, coalesce(min(compared_on), $window_end) as since
from unconfirmed
left join drops using (agent_id, task_type)
group by all
