"""What stands against each decision, for a certificate.

For accuracy, the verdict with the most authority counts. A certificate must not let an error be
hidden, so there any "wrong" or "void" stands until it is properly taken back.
"""

import numpy as np
import polars as pl

from ledger_pipelines.models.inputs import Inputs

#: The columns that `standing_verdicts` returns.
STANDING = (
    *("person_right", "person_wrong", "exact_right", "exact_wrong"),
    *("reported", "voided", "cleared", "annulled"),
)


def standing_verdicts(inputs: Inputs, counts: pl.Expr, exact: pl.Expr) -> pl.DataFrame:
    """Return a row of flags for each decision, from the outcomes that `counts` marks.

    A named reviewer's latest verdict replaces their earlier ones. A decision is `cleared` if an
    adjudicator, or a majority of at least two named reviewers, says that it is right.
    """
    policy, correct, reviewer = inputs.config.verifiers, pl.col("correct"), pl.col("reviewer_id")
    person = pl.col("verifier") == "human"
    errors_only = pl.col("verifier").is_in(policy.errors_only or ())
    outcomes = inputs.frame("outcomes").with_columns(exact=exact & ~person).filter(counts)
    # A decision's outcomes lie together, with people's last and in order of time.
    row = pl.col("row")
    several = ((row == row.shift()) | (row == row.shift(-1))).fill_null(False)
    named = person & reviewer.is_not_null()
    adjudicators = pl.Series(policy.adjudicators, dtype=pl.String).implode()
    adjudicates = named & reviewer.cast(pl.String).is_in(adjudicators)
    votes = outcomes.with_row_index("position").filter(named, several | adjudicates)
    latest = pl.struct("row", "reviewer_id").is_last_distinct()
    replaced = votes.filter(~latest)["position"]
    right, ruling = correct.fill_null(False), correct.filter("adjudicates")
    rulings = (
        votes.filter(latest)
        .with_columns(adjudicates=adjudicates)
        .group_by("row")
        .agg(
            cleared=pl.when(pl.col("adjudicates").any())
            .then(ruling.last())
            .otherwise(right.sum() > (~right).sum().clip(1)),
            annulled=pl.col("adjudicates").any() & ruling.last().is_null(),
        )
    )
    if len(replaced):
        outcomes = outcomes.filter(
            pl.repeat(True, outcomes.height, eager=True).scatter(replaced, False)
        )
    marks = outcomes.select(
        "row",
        person_right=person & ~errors_only & correct,
        person_wrong=person & ~errors_only & ~correct,
        exact_right=pl.col("exact") & ~errors_only & correct,
        exact_wrong=pl.col("exact") & ~errors_only & ~correct,
        reported=(errors_only | (pl.col("verifier") == "monitor")) & ~correct,
        voided=correct.is_null(),
    )
    flags = np.zeros((len(STANDING), inputs.frame("decisions").height), dtype=np.bool_)
    for flag, name in zip(flags, STANDING, strict=True):
        source = marks if name in marks.columns else rulings
        flag[source["row"].filter(source[name]).to_numpy()] = True
    return pl.DataFrame(dict(zip(STANDING, flags, strict=True)))
