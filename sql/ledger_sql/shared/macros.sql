-- Rules that several tables share.

create macro ratio(part, whole) as part / nullif(whole, 0);

-- count_if and sum give null where every value is null.
create macro how_many(condition) as count(case when condition then 1 end);
create macro total(x) as coalesce(sum(x), 0);

-- Multiples of 2^-24 add up exactly, so their sum does not depend on the order of the rows.
create macro summable(x) as round(x * 16777216) / 16777216;

-- The same for scores, to twelve places: sum(trillionths(score)) / 1e12.
create macro trillionths(x) as (x * 1e12)::bigint;

-- A claim in points as a fraction without floating-point noise. Token probabilities crowd at the
-- ends of the scale, so more places are kept there.
create macro claim_score(points) as case
    when points between 0.1 and 99.9 then round(points * 1e4) / 1e6
    else round(points * 1e10) / 1e12
end;

create macro score_bucket(score) as least((score * 1e6)::integer // 100000, 9) * 10;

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
create macro corrected(weight_sum, weighted_correct, weight_sq_sum, unknown_share) as {
    accuracy: ratio(weighted_correct, weight_sum),
    accuracy_low: least(ratio(weighted_correct, weight_sum), (1 - unknown_share)
        * wilson_end(ratio(weighted_correct, weight_sum), kish_size(weight_sum, weight_sq_sum), -1)),
    accuracy_high: greatest(ratio(weighted_correct, weight_sum), 1 - (1 - unknown_share) * (1
        - wilson_end(ratio(weighted_correct, weight_sum), kish_size(weight_sum, weight_sq_sum), 1))),
    effective_count: kish_size(weight_sum, weight_sq_sum),
    unknown_share: unknown_share
};

create macro verifier_rank(verifier) as
    case verifier when 'human' then 3 when 'downstream' then 2 else 1 end;

-- The verifier in whose sample a verdict counts, given which of them give one. A check that
-- reports only errors takes no decision out of the sample of the people who came after it.
create macro sampling_verifier(sampled_by, rechecked, human, downstream, monitor) as case
    when sampled_by = 'downstream' and downstream then sampled_by
    when (sampled_by = 'human' or rechecked) and human then 'human'
    when sampled_by = 'monitor' and monitor then sampled_by
end;

-- An outcome as one integer that sorts by authority: verifier, then time, then void over wrong
-- over right. max() then picks a whole outcome, several times quicker than it would pick a row.
-- Bits 61-62: verifier. 4-60: microseconds since the year 1000. 2-3: verdict. 1: timed. 0: versioned.
create macro outcome_code(verifier, known_at, correct, resolved_at, judge_version) as
    (verifier_rank(verifier)::bigint << 61)
    + (least(greatest(epoch_us(known_at) + 30610224000000000, 0), 144115188075855871) << 4)
    + case when correct then 0 when not correct then 4 else 8 end
    + 2 * (resolved_at is not null)::integer
    + (judge_version is not null)::integer;
create macro coded_verifier(code) as
    case code >> 61 when 3 then 'human' when 2 then 'downstream' when 1 then 'monitor' end;
create macro coded_micros(code) as ((code >> 4) & 144115188075855871) - 30610224000000000;
create macro coded_time(code) as make_timestamptz(coded_micros(code));
create macro coded_correct(code) as case code & 12 when 0 then true when 4 then false end;
create macro coded_timed(code) as code & 2 = 2;
create macro coded_versioned(code) as code & 1 = 1;
create macro coded_lag_sec(code, decided_at, undated) as case
    when coded_timed(code) and not undated and coded_micros(code) >= epoch_us(decided_at)
    then (coded_micros(code) - epoch_us(decided_at)) / 1e6
end;

-- Review rates within about 19% of each other share a stratum, or a rate that varies smoothly
-- would leave each decision alone in its own.
create macro review_band(probability) as
    case when probability > 0 then round(4 * log2(probability))::integer when probability = 0 then -9999 end;

-- Orders decisions for the holdout: by time, and by hash where there is none or they tie.
create macro holdout_order(decision_id, decided_at, undated) as case
    when undated then (hash(decision_id) >> 1)::bigint
    else epoch_ms(decided_at) * 16384 + (hash(decision_id) & 16383)::bigint
end;

-- The errors that an accuracy implies, held between those already found and those still possible.
create macro errors_among(decisions, accuracy, known_errors, pending) as case when accuracy is not null
    then least(greatest(decisions * (1 - accuracy), known_errors), known_errors + pending)
end;
