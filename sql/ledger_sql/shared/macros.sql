-- Rules that several tables share.

-- What a certificate makes of a decision. The order is that of the states in `floors/record.py`.
create type evidence_state as enum ('undrawn', 'right', 'wrong', 'pending', 'reported', 'not_yet');
create macro state(name) as enum_code(name::evidence_state);

-- Why that may be harsher than the verdicts look: one is missing, was replaced, or is in no fair sample.
create type evidence_doubt as enum ('none', 'blank', 'hidden', 'unused');
create macro doubt(name) as enum_code(name::evidence_doubt);

create macro ratio(part, whole) as part / nullif(whole, 0);

-- count_if and sum give null where every value is null.
create macro how_many(condition) as count(case when condition then 1 end);
create macro total(x) as coalesce(sum(x), 0);

-- Multiples of 2^-24 add up exactly, so their sum does not depend on the order of the rows.
create macro summable(x) as round(x * 16777216) / 16777216;

-- The UTC day of a time; much quicker than a cast through the time zone.
create macro utc_day(moment) as make_timestamp(epoch_us(moment))::date;

create macro kish_size(weight_sum, weight_sq_sum) as ratio(weight_sum * weight_sum, weight_sq_sum);

-- One end of Wilson's 95% interval: side is -1 or 1.
create macro wilson_end(rate, n, side) as case when rate is not null and n > 0 then least(1, greatest(0,
    (rate + 1.920729410347062 / n
        + side * 1.959963984540054 * sqrt(greatest(rate * (1 - rate), 0) / n + 0.960364705173531 / (n * n))
    ) / (1 + 3.841458820694124 / n)
)) end;

-- The corrected estimate. Decisions that no sample stands for could have any accuracy, so their
-- share widens the interval both ways.
create macro corrected(accuracy, size, unknown_share) as {
    accuracy: accuracy,
    accuracy_low: least(accuracy, (1 - unknown_share) * wilson_end(accuracy, size, -1)),
    accuracy_high: greatest(accuracy, 1 - (1 - unknown_share) * (1 - wilson_end(accuracy, size, 1))),
    effective_count: size,
    unknown_share: unknown_share
};

-- What a decision's verdict is worth to corrected figures. `review_strata` publishes it.
create type evidence_kind as enum (
    'careless_reviewer', 'downstream', 'errors_only', 'hand_picked', 'human',
    'judge_only', 'monitor', 'other_judge', 'pending', 'void'
);

create macro is_sampled(evidence) as evidence in ('human', 'downstream', 'monitor');

-- Sums to twelve places that do not depend on the order of the rows. The first is quicker, and takes only small numbers.
create macro fraction_sum(x) as total((x * 1e12)::bigint) / 1e12;
create macro exact_sum(x) as total((x * 1e12)::hugeint) / 1e12;

-- What a verdict adds to the sum of squared weights by sharing its item with other verdicts of `others_weight`.
create macro shared_variance(weight, others_weight, item_correlation, few_items_factor) as summable(
    (coalesce(few_items_factor, 1) - 1) * weight * weight
    + coalesce(item_correlation * few_items_factor, 1) * weight * coalesce(others_weight, 0)
);

-- The errors that an accuracy implies, held between those already found and those still possible.
create macro errors_among(decisions, accuracy, known_errors, pending) as case when accuracy is not null
    then least(greatest(decisions * (1 - accuracy), known_errors), known_errors + pending)
end;

-- The highest error rate within a zone that takes `share` of its group's decisions.
create macro tolerated_rate(tolerance, of_all, share) as
    if(of_all, least(round(tolerance / share, 4), 0.9999), tolerance);

-- A share as a percentage, exactly as `text.rate` writes it.
create macro percent(share) as case
    when share > 0 and share < 0.0005 then '<0.1%'
    when share >= 0.9995 and share < 1 then '>99.9%'
    when share > 0 and share < 0.1 or share > 0.99 and share < 1 then printf('%.1f%%', 100 * share)
    else printf('%.0f%%', 100 * share)
end;

-- Which of twenty equal bands a score lies in.
create macro score_band(score) as if(score is null, null, floor(least(score * 20 + 1e-9, 19)))::tinyint;

-- The verifier in whose sample a verdict counts, given which verifiers report successes as well as errors.
-- A check that reports only errors takes no decision out of the sample of the people after it.
create macro sampling_verifier(sampled_by, rechecked, human_samples, downstream_samples, monitor_samples) as case
    when sampled_by = 'downstream' and downstream_samples or sampled_by = 'monitor' and monitor_samples then sampled_by
    when (sampled_by = 'human' or rechecked) and human_samples then 'human'
end;

-- A machine's verdict, if that machine reports successes as well as errors.
create macro machine_verdict(machine_correct, machine_is_monitor, downstream_samples, monitor_samples) as
    case when if(machine_is_monitor, monitor_samples, downstream_samples) then machine_correct end;

-- The kinds of verifier, in rising order of authority.
create type verifier_kind as enum ('monitor', 'downstream', 'human');

create type decision_status as enum ('abstained', 'graded', 'pending', 'void');

-- One number that ranks the outcomes of a decision, so that `max(authority)` picks the verdict. A higher verifier
-- outranks a lower one, and then a later outcome an earlier one. At the same time, void outranks wrong and wrong
-- outranks right. The macros that follow read each part back.
create macro outcome_authority(verifier, known_at, correct, timed, versioned) as
    (enum_code(verifier::verifier_kind)::bigint << 61)
    + (least(epoch_us(known_at) + 62135596800000000, (1::bigint << 57) - 1) << 4)
    + case when correct is null then 8 when not correct then 4 else 0 end
    + if(timed, 2, 0)
    + if(versioned, 1, 0);

create macro verifier_of(authority) as case authority >> 61
    when 0 then 'monitor'::verifier_kind when 1 then 'downstream'::verifier_kind when 2 then 'human'::verifier_kind
end;
create macro known_at_of(authority) as
    make_timestamptz(((authority >> 4) & ((1::bigint << 57) - 1)) - 62135596800000000);
create macro correct_of(authority) as case when authority & 8 = 0 then authority & 4 = 0 end;
create macro is_void(authority) as authority & 8 > 0;
create macro is_timed(authority) as authority & 2 > 0;
create macro is_versioned(authority) as authority & 1 > 0;

-- The verdict of several people, as an aggregate over each person's latest. An adjudicator's verdict stands alone.
-- Otherwise the majority of the named reviewers stands: a tie is wrong, and half of the votes annul the decision.
-- A verdict with no name cannot be outvoted, and stands if it is the later one.
create macro peoples_verdict(latest, named, adjudicates) as coalesce(
    max(latest) filter (adjudicates),
    greatest(
        max(latest) filter (not named),
        case
            when 2 * how_many(named and is_void(latest)) >= how_many(named and latest is not null)
                then max(latest) filter (named and is_void(latest))
            when how_many(named and correct_of(latest)) > how_many(named and not correct_of(latest))
                then max(latest) filter (named and correct_of(latest))
            else max(latest) filter (named and not correct_of(latest))
        end
    )
);

-- A score as the scorer rounds it to compare with floors: to six places, and to twelve at the ends.
create macro without_noise(score) as
    if(score between 0.001 and 0.999, floor(score * 1e6 + 0.5) / 1e6, floor(score * 1e12 + 0.5) / 1e12);

-- A number from 0 to 1 for each key. Stored draws rely on it, so it must never change.
create macro lot_of(key) as ('0x' || md5(key)[:12])::ubigint / 2 ** 48;

-- The mean of scores to twelve places, as an aggregate that does not depend on the order of the rows.
create macro exact_mean(score) as sum(floor(score * 1e12 + 0.5)::bigint) / 1e12 / nullif(count(score), 0);

-- Text with one comma at each end, and in place of each run of quotes and separators.
create macro as_cells(text) as regexp_replace(',' || text || ',', '(?:[\s\p{Z}]*[",;|\t])+[\s\p{Z}]*', ',', 'g');
