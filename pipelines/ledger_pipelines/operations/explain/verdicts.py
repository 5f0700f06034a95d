"""A decision's outcomes, with the one that stands and why each other does not."""

from datetime import date

import polars as pl

from ledger_pipelines.build.builder import Builder
from ledger_pipelines.clock import today
from ledger_pipelines.config import Config
from ledger_pipelines.frames import Ledger
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.store.builds import PublishedBuild

_SHOWN = ("verifier", "reviewer_id", "judge_version", "resolved_at", "notes", "source_file")
_WORDS = {True: "right", False: "wrong", None: "void"}
#: The decision's outcomes in rising order of authority, each with the authority of its verdict.
_OUTCOMES = """
with verdict as (
    select coalesce(peoples_verdict(latest, named, adjudicates), max(machine)) as standing
    from (
        select
            reviewer_id is not null as named,
            list_contains($verifiers_adjudicators::varchar[], reviewer_id) is true as adjudicates,
            max(authority) filter (verifier = 'human') as latest,
            max(authority) as machine
        from known_outcomes
        group by reviewer_id
    )
)
select *, coalesce(known_at < $cutoff, false) as known
from outcomes, verdict
order by authority, source
"""


def verdicts_of(
    decision: pl.DataFrame, outcomes: pl.DataFrame, config: Config, latest: PublishedBuild | None
) -> Row:
    """Return the standing `verdict` and all `verdicts`, by the rules that a build applies."""
    if outcomes.is_empty():
        return {"verdict": None, "verdicts": []}
    as_of = max(today(), latest.as_of if latest else date.min)
    # The join keeps `source` and drops the text, so that column carries each row's position.
    numbered = outcomes.with_columns(source=pl.int_range(pl.len()).cast(pl.String))
    joined = Builder(Ledger.of(decision, numbered), config).build(as_of, ["outcomes"])
    rows = joined.query(_OUTCOMES).to_dicts()
    standing = next((row for row in reversed(rows) if row["authority"] == row["standing"]), None)
    flagged = _flagged(latest)
    verdicts = [
        {
            "verdict": _WORDS[row["correct"]],
            **outcomes.select(_SHOWN).row(int(row["source"]), named=True),
            "stands": row is standing,
            "why": _why_it_stands(row, rows, config)
            if standing and row is standing
            else _why_not(row, standing, rows, config),
            "reviewer_flagged": row["verifier"] == "human" and row["reviewer_id"] in flagged,
        }
        for row in reversed(rows)
    ]
    return {"verdict": standing and _WORDS[standing["correct"]], "verdicts": verdicts}


def _flagged(latest: PublishedBuild | None) -> list[str]:
    """Return the reviewers whose verdicts the latest build keeps out of its estimates."""
    if latest is None or not latest.files("reviewer_audit"):
        return []
    return latest.table("reviewer_audit").filter("flagged")["reviewer_id"].to_list()


def _why_it_stands(row: Row, rows: list[Row], config: Config) -> str:
    """Return the rule by which an outcome is the decision's verdict."""
    peers = [each for each in rows if each["known"] and each["verifier"] == row["verifier"]]
    if len(rows) == 1:
        return "It is the only verdict."
    if row["verifier"] == "human" and row["reviewer_id"]:
        if row["reviewer_id"] in config.verifiers.adjudicators:
            return "An adjudicator's verdict stands alone."
        if len({each["reviewer_id"] for each in peers} - {None}) > 1:
            return "The majority of the reviewers stands, and a tie is wrong."
    if len(peers) > 1:
        return "It is the latest from the highest verifier."
    return "It is from the highest verifier: a person, then a downstream check, then a monitor."


def _why_not(row: Row, standing: Row | None, rows: list[Row], config: Config) -> str:
    """Return the rule by which an outcome gives way."""
    if row["misdated"]:
        return "It is dated over a day before the decision, so it is about something else."
    if not row["known"]:
        return "It is dated in the future, and does not count yet."
    if standing is None:
        return "An abstention takes no verdict."
    if row["verifier"] != standing["verifier"]:
        return "A higher verifier outranks it."
    later = (each for each in rows[rows.index(row) + 1 :] if each["known"])
    if row["reviewer_id"] and any(each["reviewer_id"] == row["reviewer_id"] for each in later):
        return "The same reviewer's later verdict replaces it."
    if row["correct"] == standing["correct"]:
        return "It agrees with the one that stands."
    if row["verifier"] == "human":
        adjudicators = config.verifiers.adjudicators
        if standing["reviewer_id"] in adjudicators and row["reviewer_id"] not in adjudicators:
            return "An adjudicator overruled it."
        voted = row["reviewer_id"] and standing["reviewer_id"] not in (None, *adjudicators)
        if voted or row["authority"] > standing["authority"]:
            return "It was outvoted."
    if row["known_at"] == standing["known_at"]:
        return "At the same time, void outranks wrong and wrong outranks right."
    return "A later verdict replaces it."
