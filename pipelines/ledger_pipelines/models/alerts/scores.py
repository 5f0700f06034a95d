"""`low_confidence`, `confidence_collapse` and `constant_confidence`: they need no outcome."""

from collections.abc import Iterator

from ledger_pipelines.models.finding import Alert
from ledger_pipelines.models.inputs import Inputs, Row
from ledger_pipelines.queries import stored_query
from ledger_pipelines.text import counted, rate

INPUTS = ("score_periods", "groups")

_DAY_MINUTES = 1440


def check(inputs: Inputs) -> Iterator[Alert]:
    """Yield alerts for groups whose recent claims are low, have collapsed or stay constant."""
    for row in inputs.query(stored_query("score_spells")).to_dicts():
        kind, mean, p95 = row["kind"], rate(row["mean_claim"]), rate(row["p95_claim"])
        points = 100 * (inputs.config.alerts.low_mean - row["mean_claim"])
        finding = {
            "low_confidence": f"The mean claim was {mean}, {points:.1f} points under the alert level,",
            "confidence_collapse": f"Confidence collapsed: 19 claims in 20 were at most {p95}",
            "constant_confidence": f"The score does not tell answers apart: it stayed at {mean}",
        }[kind]
        message = f"{finding} over {counted(row['claim_count'], 'decision')}{_when(row)}."
        yield Alert(kind, row, row["since"], message, critical=kind == "confidence_collapse")


def _when(row: Row) -> str:
    """Return the words that date a period and its spell, or "" for a group with no dates."""
    if not row["dated"]:
        return ""
    when = f" on {row['day']}"
    if row["minutes"] != _DAY_MINUTES:
        when = f" in the {counted(row['minutes'], 'minute')} from {row['starts_at']:%Y-%m-%d %H:%M} UTC"
    if row["since"] < row["day"]:
        when += f". This has happened on every day judged since {row['since']}"
    return when
