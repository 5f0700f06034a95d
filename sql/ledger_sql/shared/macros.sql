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
