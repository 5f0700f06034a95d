/*
description = """One row per group: its record, from settled verdicts only, and whether that earns trust.
While drift is open, or after a baseline date or a new version, the record starts at `record_since`."""
inputs = ["groups", "review_strata", "drift_status", "estimates", "verdict_sources", "group_items", "review_gaps"]
key = ["agent_id", "task_type"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
accuracy = "shared"
accuracy_low = "shared"
accuracy_high = "shared"
graded_count = "shared"
effective_count = "shared"
unknown_share = "shared"
trust_basis = "shared"
rests_on = "shared"
labels_needed = ["count", "How many more settled, graded, comparable outcomes would earn trust."]
decision_count = ["count", "Decisions in the window, without abstentions."]
abstained_count = "shared"
attempts = "shared"
correct_count = "shared"
pending_count = "shared"
empirical_rate = "shared"
thinly_graded = ["boolean", "The accuracy rests on verdicts for a small share of the record's decisions."]
record_since = ["date", "The record's first day; null when it is the whole window."]
last_outcome_at = ["timestamp", "The newest verdict that counts."]
last_graded_decision_at = ["timestamp", "The newest decision that a counted verdict is about. The record goes stale from this time."]
agent_version = ["text", "The version that the record is about; null where none is logged."]
item_column = ["text", "The log's column that was taken to say which decisions are about one item; null if none."]
item_count = ["count", "The items that have two or more graded decisions."]
item_correlation = ["fraction", "How alike two verdicts on one item are taken to be: 0 if unrelated, 1 if always the same."]
unwatched_days = ["count", "Days on which some zone had far fewer labels than its review rate promises."]
earlier_count = ["count", "Attempts left out because they precede `record_since`, or are of another version."]
errors_only_count = ["count", "Attempts left out because their verifier reports only errors."]
hand_picked_count = ["count", "Attempts left out because a person chose to review them."]
other_judge_count = ["count", "Attempts left out because their judge version is not comparable."]
judge_only_count = ["count", "Attempts that only a judge graded. They sort the decisions, and people's verdicts give the truth."]
careless_count = ["count", "Attempts left out because their reviewer is flagged."]
unwatched_count = ["count", "Attempts left out because they lie on unwatched days."]
too_recent_count = ["count", "Attempts left out because they are not yet due, mature or settled."]
reason = "shared"
*/
with strata as (
    select *, in_record and evidence <> 'void' as counted from review_strata
),

sums as (
    select
        agent_id,
        task_type,
        sum(if(counted, settled_count, 0)) as graded_count,
        sum(if(counted, decisions, 0)) as record_size,
        max(last_outcome_at) as last_outcome_at,
        sum(if(not in_record, attempts, 0)) as earlier_count,
        sum(if(counted and evidence = 'errors_only', attempts, 0)) as errors_only_count,
        sum(if(counted and evidence = 'hand_picked' and weight is null, attempts, 0)) as hand_picked_count,
        sum(if(counted and evidence = 'other_judge', attempts, 0)) as other_judge_count,
        sum(if(counted and evidence = 'judge_only', attempts, 0)) as judge_only_count,
        sum(if(counted and evidence = 'careless_reviewer', attempts, 0)) as careless_count,
        sum(if(counted and unwatched and is_sampled(evidence), attempts, 0)) as unwatched_count
    from strata
    group by agent_id, task_type
),

records as (
    select
        groups.*,
        record_since,
        accuracy, accuracy_low, accuracy_high, effective_count, unknown_share,
        rests_on,
        item_column,
        item_count,
        item_correlation,
        last_graded_decision_at,
        coalesce(unwatched_days, 0) as unwatched_days,
        last_outcome_at,
        record_size,
        coalesce(columns('^(graded|earlier|errors_only|hand_picked|other_judge|judge_only|careless|unwatched)_count$'), 0)
    from groups
    join (select agent_id, task_type, record_since from drift_status) using (agent_id, task_type)
    left join sums using (agent_id, task_type)
    left join (from estimates where scope = 'record') using (agent_id, task_type)
    left join (select agent_id, task_type, rests_on from verdict_sources) using (agent_id, task_type)
    left join group_items using (agent_id, task_type)
    left join review_gaps using (agent_id, task_type)
)

select
    *,
    if(graded_count >= $trust_min_outcomes, 'EARNED', 'UNEARNED') as trust_basis,
    greatest($trust_min_outcomes - graded_count, 0) as labels_needed,
    decisions as decision_count,
    ratio(correct_count, attempts) as empirical_rate,
    ratio(graded_count, record_size) < $audit_thin_share as thinly_graded,
    attempts - graded_count - earlier_count - errors_only_count - hand_picked_count - other_judge_count
        - judge_only_count - careless_count - unwatched_count as too_recent_count,
    case
        when graded_count > 0 then null
        when decisions = 0 then 'every decision was an abstention'
        when attempts = 0 then 'no decision has a verdict'
        when too_recent_count > 0 then 'its verdicts are too recent to count yet'
        when careless_count > 0 then 'its reviewers are flagged for finding too few errors'
        when errors_only_count > 0 then 'its verdicts come from a verifier that reports only errors'
        when hand_picked_count > 0 then 'its reviews were hand-picked, not drawn'
        when other_judge_count > 0 then 'its verdicts come from a judge version that is not current'
        else 'no decision since ' || record_since || ' has a verdict'
    end as reason
from records
