-- The sampled verdicts, counted by all that the drift chart tells apart, and in the order in which it takes them.
-- A group has a stream for each verifier's verdicts with a version, and one for those without.
select
    (6 * group_key + 2 * enum_code(verifier::verifier_kind) + versioned::integer)::integer as stream,
    (day - date '1970-01-01')::integer as decided_on,
    lag_days,
    -- Bands are 0.4 wide on the logit, so that the odds of an error can differ by no more than half within one.
    (floor(ln(least(greatest(score / (1.0000001 - score), 0.1), 1000)) / 0.4) + 6)::tinyint as band,
    coalesce(formula, 0) as formula,
    draw_weight,
    count(*)::integer as count,
    how_many(wrong)::integer as errors
from sampled_verdicts
left join (select group_key as used_by, day as used_on, profile_version as profile, formula from formulas)
    on used_by = group_key and used_on = day and profile is not distinct from profile_version
group by all
order by all
