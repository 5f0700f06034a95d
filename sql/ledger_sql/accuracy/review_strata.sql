/*
description = """One row per group, stratum and kind of evidence: how many decisions each verdict stands
for, and which verdicts were left out. A stratum has one value in each of the key's columns from `zone` to `score_from`."""
inputs = ["weighted_decisions", "group_names"]
key = ["agent_id", "task_type", "zone", "review_band", "in_record", "unwatched", "repeats_answer", "judge_passed", "score_from", "evidence"]
nullable_key = ["review_band", "judge_passed", "score_from"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
zone = "shared"
review_band = ["integer", "The logged review probability p as round(4 log2 p); -9999 for 0; null when not logged."]
in_record = ["boolean", "The decisions are of the recorded version, and were made since the group's `record_since`."]
unwatched = ["boolean", "The decisions were made on days that had far fewer labels than their review rates promise."]
repeats_answer = ["boolean", "Another decision has the same `input_id` and `answer`. Such decisions share verdicts, so they cannot speak for the others."]
judge_passed = ["boolean", "Where people correct a judge, the judge's verdict; else null."]
score_from = ["fraction", "Where the stratum's scores begin, if the scores below are reviewed at another rate; else null."]
evidence = ["text", "The verifier that sampled the decisions; or `judge_only`, `careless_reviewer`, `hand_picked`, `errors_only`, `other_judge`, `pending` or `void`."]
decisions = "shared"
derived_count = ["count", "Decisions whose zone was not logged."]
attempts = "shared"
correct_count = "shared"
human_reviewed = ["count", "Attempts whose verdict is a person's."]
graded_count = "shared"
graded_correct_count = ["count", "The correct verdicts among `graded_count`."]
weight = ["number", "The mature decisions that each verdict stands for; null when the verdicts are left out."]
settled_count = ["count", "The verdicts among `graded_count` that have settled."]
settled_correct_count = ["count", "The correct verdicts among `settled_count`."]
settled_weight = ["number", "The weight when only settled verdicts count."]
unsampled = ["boolean", "The stratum has no usable verdict, so its accuracy is unknown."]
last_outcome_at = ["timestamp", "The newest verdict of a kind that counts."]
*/
with strata as (
    select
        judged,
        stretch,
        evidence,
        any_value(columns('^(group_key|zone|review_band|in_record|unwatched|repeats_answer|settled_weight|unsampled)$')),
        any_value(stratum_weight) as weight,
        count(*) as decisions,
        how_many(zone_derived) as derived_count,
        count(correct) as attempts,
        how_many(correct) as correct_count,
        how_many(seen and correct is not null) as human_reviewed,
        how_many(labelled) as graded_count,
        how_many(labelled and sample_correct) as graded_correct_count,
        how_many(labelled and settled) as settled_count,
        how_many(labelled and settled and sample_correct) as settled_correct_count,
        max(sample_known_at) as newest_verdict_at
    from weighted_decisions
    group by population, judged, stretch, evidence
)

select
    * replace (nullif(review_band, 1) as review_band),
    nullif(judged, 0) = 1 as judge_passed,
    nullif(stretch, 0) / 20 as score_from,
    case when weight is not null or is_sampled(evidence) then newest_verdict_at end as last_outcome_at
from strata
join group_names using (group_key)
