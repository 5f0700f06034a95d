/*
description = """One row per group, machine verifier and judge version: can it stand in for people?
It counts the window's decisions that both graded, which are seldom a random sample."""
inputs = ["window_decisions", "outcomes", "group_names"]
key = ["agent_id", "task_type", "verifier", "judge_version"]
nullable_key = ["judge_version"]
keep = "history"
by_shard = true

[columns]
agent_id = "shared"
task_type = "shared"
verifier = ["text", "`downstream` or `monitor`."]
judge_version = ["text", "The machine's version, if logged."]
compared_count = ["count", "Decisions that the machine and a person both graded."]
agreement = ["fraction", "The share of the compared decisions on which the machine and the person agree."]
agreement_low = ["fraction", "The lower end of the 95% interval of `agreement`."]
agreement_high = ["fraction", "The upper end of the 95% interval of `agreement`."]
kappa = ["number", "Cohen's kappa; null when both always give one and the same verdict."]
kappa_low = ["number", "Kappa at `agreement_low`, with chance agreement held fixed."]
kappa_high = ["number", "Kappa at `agreement_high`."]
error_count = ["count", "Compared decisions that the person found wrong."]
missed_error_rate = ["fraction", "The share of the errors that the machine passed."]
missed_error_rate_low = ["fraction", "The lower end of the 95% interval of `missed_error_rate`."]
missed_error_rate_high = ["fraction", "The upper end of the 95% interval of `missed_error_rate`."]
success_count = ["count", "Compared decisions that the person found right."]
false_alarm_rate = ["fraction", "The share of the right answers that the machine failed."]
false_alarm_rate_low = ["fraction", "The lower end of the 95% interval of `false_alarm_rate`."]
false_alarm_rate_high = ["fraction", "The upper end of the 95% interval of `false_alarm_rate`."]
*/
with reviewed as materialized (
    select decision_key, group_key, correct as person from window_decisions where verifier = 'human' and correct is not null
),

-- Each machine's latest verdict, beside that of the person.
pairs as (
    select group_key, verifier, judge_version, person, correct_of(max(authority)) as judge
    from outcomes
    join reviewed using (decision_key, group_key)
    where verifier <> 'human' and not shared and known_at < $cutoff
    group by decision_key, group_key, verifier, judge_version, person
    having judge is not null
),

rates as (
    select
        agent_id,
        task_type,
        verifier,
        judge_version,
        count(*) as compared_count,
        how_many(not person) as error_count,
        how_many(person) as success_count,
        how_many(judge) as passed_count,
        how_many(person = judge) / compared_count as agreement,
        ratio(how_many(judge and not person), error_count) as missed_error_rate,
        ratio(how_many(person and not judge), success_count) as false_alarm_rate,
        (success_count * passed_count + error_count * (compared_count - passed_count))
            / compared_count ** 2 as chance
    from pairs
    join group_names using (group_key)
    group by agent_id, task_type, verifier, judge_version
)

select
    *,
    wilson_end(agreement, compared_count, -1) as agreement_low,
    wilson_end(agreement, compared_count, 1) as agreement_high,
    ratio(agreement - chance, 1 - chance) as kappa,
    case when chance < 1 then greatest((agreement_low - chance) / (1 - chance), -1) end as kappa_low,
    ratio(agreement_high - chance, 1 - chance) as kappa_high,
    wilson_end(missed_error_rate, error_count, -1) as missed_error_rate_low,
    wilson_end(missed_error_rate, error_count, 1) as missed_error_rate_high,
    wilson_end(false_alarm_rate, success_count, -1) as false_alarm_rate_low,
    wilson_end(false_alarm_rate, success_count, 1) as false_alarm_rate_high
from rates
