/*
description = """The verdict stage. One row per decision made by the end of the day, in the window or before it.
It has the columns of `verdicts`, a machine's own verdict, and all that stands against the decision for a certificate."""
inputs = ["decision_draws", "vetted_outcomes", "queue_places", "agent_versions", "group_items", "group_names"]
keep = "internal"
by_shard = true
row_level = true

[columns]
in_window = ["boolean", "The decision is undated or in the window. A further version's build takes only that version's."]
recorded_version = ["boolean", "The decision is of the version that its group's record is about."]
item = ["integer", "The `turn` of the window's first decision about the same item; null where it stands alone."]
by_person = ["boolean", "The verdict that corrected figures use is a person's."]
set_aside = ["boolean", "The verdict is a flagged reviewer's, and no other person gave one."]
machine_correct = ["boolean", "The verdict of the highest comparable machine."]
cleared = ["boolean", "An adjudicator, or a majority of at least two named reviewers, says that it is right."]
annulled = ["boolean", "An adjudicator voided the decision."]
reported = ["boolean", "A monitor, or a verifier that reports only errors, says that it is wrong."]
*/
-- For accuracy, the outcome with the most authority counts. A certificate must not let an error be hidden, so there
-- any "wrong" or "void" stands until it is properly taken back.
with machines as (
    select
        decision_key,
        max(authority) as shown,
        max(authority) filter (usable) as best,
        max(authority) filter (usable and exact) as best_exact,
        bool_or(shared) as shared,
        bool_or(certifies and exact) as graded,
        bool_or(certifies and exact and not errors_only and correct) as exact_right,
        bool_or(certifies and exact and not errors_only and not correct) as exact_wrong,
        bool_or(certifies and (errors_only or verifier = 'monitor') and not correct) as reported,
        bool_or(certifies and correct is null) as voided
    from vetted_outcomes
    where verifier <> 'human'
    group by decision_key
),

-- A named reviewer's latest verdict replaces their earlier ones. Each verdict with no name is a vote of its own.
votes as (
    select
        decision_key,
        reviewer_id is not null as named,
        list_contains($verifiers_adjudicators::varchar[], reviewer_id) is true as adjudicates,
        bool_or(careless) as careless,
        bool_or(errors_only) as errors_only,
        bool_or(shared) as shared,
        max(authority) filter (not beside_own) as shown,
        max(authority) filter (usable) as best,
        max(authority) filter (certifies) as standing
    from vetted_outcomes
    where verifier = 'human'
    group by decision_key, reviewer_id, if(reviewer_id is null, authority, 0)
),

people as (
    select
        decision_key,
        peoples_verdict(votes.shown, named, adjudicates) as shown,
        peoples_verdict(votes.best, named, adjudicates) as best,
        list(votes.shown) filter (careless) as careless_votes,
        bool_or(shared) as shared,
        count(standing) > 0 as graded,
        bool_or(not errors_only and correct_of(standing)) as person_right,
        bool_or(not errors_only and not correct_of(standing)) as person_wrong,
        bool_or(errors_only and not correct_of(standing)) as reported,
        bool_or(is_void(standing)) as voided,
        max(standing) filter (adjudicates) as ruling,
        how_many(named and correct_of(standing))
            > greatest(how_many(named and (is_void(standing) or not correct_of(standing))), 1) as majority_right
    from votes
    group by decision_key
),

recorded_versions as (
    select group_key, agent_version as recorded, true as has_rank
    from agent_versions
    join group_names using (agent_id, task_type)
    where rank = $version_rank
),

timed as not materialized (
    select
        *,
        agent_version is not distinct from recorded and ($version_rank = 0 or has_rank is true) as recorded_version,
        (undated or decided_at >= $window_start) and ($version_rank = 0 or recorded_version) as in_window
    from decision_draws
    left join recorded_versions using (group_key)
    where decided_at < $cutoff
),

item_columns as (
    select group_key, item_place, screened from group_items join group_names using (agent_id, task_type)
),

-- The window's decisions in the groups that have items, each with its value in the item column.
item_values as (
    select
        decision_key,
        group_key,
        turn,
        screened,
        count(*) over (partition by group_key) as group_size,
        codes[item_place] as code
    from (select *, list_value(*columns('^spare:')) as codes from decisions semi join item_columns using (group_key))
    join item_columns using (group_key)
    left join recorded_versions using (group_key)
    where decided_at < $cutoff and (undated or decided_at >= $window_start)
        and ($version_rank = 0 or has_rank and agent_version is not distinct from recorded)
    qualify code is not null
),

-- In a column that nobody named, a value on over a quarter of the rows is a filler, such as "none".
items as (
    select decision_key, min(turn) over same_item as item
    from item_values
    window same_item as (partition by group_key, code)
    qualify not screened or 4 * count(*) over same_item <= group_size
),

picked as (
    select
        timed.*,
        items.item,
        queue_places.* exclude (decision_key),
        if(by_sheet, queue_drawn, own_drawn) as drawn,
        coalesce(people.shown, machines.shown) as verdict,
        coalesce(people.best, machines.best) as usable,
        machines.best as machine,
        machines.best = machines.best_exact as machine_is_exact,
        if(people.shown is null, machines.shared, people.shared) is true as shared,
        list_contains(careless_votes, people.shown) is true as from_flagged_reviewer,
        (people.graded and not people.shared or machines.graded and not machines.shared) is true as graded_itself,
        (people.reported or machines.reported) is true as reported,
        (people.voided or machines.voided) is true as voided,
        person_right is true as person_right,
        person_wrong is true as person_wrong,
        exact_right is true as exact_right,
        exact_wrong is true as exact_wrong,
        if(ruling is null, majority_right, correct_of(ruling)) is true as cleared,
        is_void(ruling) is true as annulled,
        (not is_void(verdict) and not is_void(usable)) is true as stands,
        stands and people.best is not null as by_person
    from timed
    left join machines using (decision_key)
    left join people using (decision_key)
    left join queue_places using (decision_key)
    left join items using (decision_key)
),

-- A person who looked at an undrawn decision chose it, and one who followed a downstream check may have. Their verdict
-- still stands where a machine sampled the decision anyway, since dropping those would drop mostly errors. But it is
-- then the machine's sample, with the machine's weight.
sampled as (
    select
        *,
        by_person and drawn is false as hand_picked,
        by_person and drawn is null and (
            not is_void(machine) and verifier_of(machine) = 'downstream' and known_at_of(machine) < known_at_of(usable)
        ) is true as rechecked,
        (hand_picked or rechecked) and is_void(machine) is false as by_machine,
        case when by_machine then machine when stands then usable end as entry,
        case when by_machine or not hand_picked then entry end as sampler
    from picked
)

select
    decision_key,
    group_key,
    id,
    decided_at,
    day,
    undated,
    due_at,
    abstained,
    claimed,
    claimed_confidence,
    score,
    conf_bucket,
    zone,
    zone_derived,
    forced,
    from_scorer,
    profile_version,
    agent_version,
    evidence_sources,
    turn,
    repeats_answer,
    recorded_version,
    in_window,
    item,

    review_drawn as drawn_as_logged,
    own_drawn,
    own_probability,
    drawn as review_drawn,
    if(by_sheet, queue_probability, own_probability) as review_probability,
    by_sheet is true as by_sheet,
    after_sheet is true as after_sheet,
    sheet,
    sheet_day,
    queue_lot,
    as_logged,
    listed_on,

    case
        when abstained then 'abstained'::decision_status
        when verdict is null then 'pending'::decision_status
        when is_void(verdict) then 'void'::decision_status
        else 'graded'::decision_status
    end as status,
    correct_of(verdict) as correct,
    verifier_of(verdict) as verifier,
    shared,
    case when is_timed(verdict) then known_at_of(verdict) end as resolved_at,
    case when not is_void(verdict) and not undated and resolved_at >= decided_at
        then (epoch_us(resolved_at) - epoch_us(decided_at)) / 1e6
    end as resolution_lag_sec,
    (verdict is null and not abstained and due_at < $due_until) is true as overdue,

    by_person,
    hand_picked,
    rechecked,
    verifier_of(sampler) as sampled_by,
    correct_of(sampler) as sampler_correct,
    case when stands then correct_of(usable) end as sample_correct,
    known_at_of(entry) as sample_known_at,
    is_timed(entry) as sample_timed,
    is_versioned(entry) as sample_versioned,

    correct_of(machine) as machine_correct,
    verifier_of(machine) = 'monitor' as machine_is_monitor,
    case when machine is not null then machine_is_exact is true end as machine_exact,

    from_flagged_reviewer and not by_person as set_aside,
    graded_itself,
    person_right,
    person_wrong,
    exact_right,
    exact_wrong,
    reported,
    voided,
    cleared,
    annulled
from sampled
