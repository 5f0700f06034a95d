"""`floor_closed`: a zone that was open has closed."""

from collections.abc import Iterator

import polars as pl

from ledger_pipelines.models.alerts.alert import Alert
from ledger_pipelines.models.inputs import Inputs
from ledger_pipelines.models.policy.remedies import CHANGES
from ledger_pipelines.models.policy.rulings import BLOCKED

INPUTS = ("zone_thresholds",)

#: These befall a zone from one day to the next.
_EVENTS = [*CHANGES, "reviews_stopped"]
#: A zone with one of these may never have been open.
_STANDING = ["unchecked_judge", "sample_unknown"]


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield an alert for each closed zone that decisions show was open, or that an event closed."""

    def has(reasons: list[str]) -> pl.Expr:
        return pl.col("blocked_by").list.set_intersection(reasons).list.len() > 0

    in_force = pl.col("profile_version").is_not_null() & pl.col("current_floor").is_not_null()
    befallen = has(_EVENTS) & ~has(_STANDING) & (pl.col("reason") == BLOCKED)
    closed = inputs.frame("zone_thresholds").filter(
        pl.col("certified_floor").is_null(), in_force | befallen
    )
    # With certification waived, a zone stays open, and `waived_zone` speaks for it.
    for row in closed.iter_rows(named=True) if not inputs.config.scorer.waive_certification else ():
        why = f"No floor is still shown to keep its tolerance: {row['reason']}."
        state = (
            "is closed, and its work goes to review"
            if row["profile_version"]
            else "has no certificate, but the agent loads no profile that would close it"
        )
        yield Alert(
            kind="floor_closed",
            agent_id=row["agent_id"],
            task_type=row["task_type"],
            subject=row["zone"],
            severity="critical" if {*CHANGES} & {*row["blocked_by"]} else "warning",
            first_raised_on=row["blocked_since"] or inputs.as_of,
            message=f"{row['zone']} {state}. {row['remedy'] or why}",
        )
