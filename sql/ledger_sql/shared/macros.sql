-- Rules that several tables share.

create macro ratio(part, whole) as part / nullif(whole, 0);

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
