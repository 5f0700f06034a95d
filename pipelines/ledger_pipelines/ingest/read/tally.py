"""What a staged file holds, counted per log file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import duckdb

from ledger_pipelines.engine import parquet_scan
from ledger_pipelines.ingest.rows import Kind, Refusal

_DAY_FIRST, _MONTH_FIRST, _EITHER = 1, 2, 4
# A stray 85 among this many times as many fractions is a bad row, not another scale.
_STRAY = 20
# Fewer claims than this cannot show a pattern.
ENOUGH_CLAIMS = 10


@dataclass(frozen=True)
class Claims:
    """One agent's claims. Exactly 0 and exactly 1 fit both scales, and are in neither count."""

    fractions: int = 0
    points: int = 0
    highest: float = 0.0
    #: Of the points, those up to 10.
    low_points: int = 0

    def __add__(self, other: "Claims") -> "Claims":
        return Claims(
            self.fractions + other.fractions,
            self.points + other.points,
            max(self.highest, other.highest),
            self.low_points + other.low_points,
        )

    @property
    def has_stray_fractions(self) -> bool:
        """Say whether the claims under 1 are too many to be the low end of percentages."""
        return self.fractions > self.low_points

    @property
    def apparent_scale(self) -> Literal["fractions", "points", "mixed", "either"]:
        """Return the scale that these claims seem to have."""
        if not self.fractions:
            return "points" if self.points else "either"
        if self.fractions >= _STRAY * self.points:
            return "fractions"
        rare = self.fractions < ENOUGH_CLAIMS or self.points >= _STRAY * self.fractions
        return "points" if rare and self.points >= 2 * self.fractions else "mixed"


@dataclass
class Tally:
    rows: int
    blank: int
    invalid: int
    #: The `order_clue` of every date, or-ed together.
    order_clues: int
    #: The `paths_found` of every row, likewise.
    paths_found: int
    groups: int = 0
    #: By agent, the valid claims whose scale nothing states.
    claims: dict[str, Claims] = field(default_factory=dict)


def count_rows(
    connection: duckdb.DuckDBPyConnection, staged: list[Path], kind: Kind, max_groups: int
) -> dict[int, Tally]:
    """Return the tally of each log file in these staged files."""
    scan = parquet_scan(staged, union_by_name=True)
    tallies = {
        file: Tally(*counts)
        for file, *counts in connection.execute(
            f"""select file, count(*), count(*) filter (problem = ''),
                count(*) filter (problem != ''), coalesce(bit_or(order_clue), 0),
                bit_or(paths_found)
            from {scan} group by file"""
        ).fetchall()
    }
    if kind == "outcomes":
        return tallies
    connection.execute(
        f"""with by_group as (
            select file, agent_id,
                count(claim) filter (claim > 0 and claim < 1) as fractions,
                count(claim) filter (not is_within(claim, 1)) as points,
                max(claim) as highest,
                count(claim) filter (claim <= 10 and not is_within(claim, 1)) as low_points
            from (
                select * replace (if(claim_scale is null, claim, null) as claim)
                from {scan} where problem is null
            )
            group by file, agent_id, task_type
        )
        select file, agent_id, sum(count(*)) over (partition by file)::bigint as groups,
            sum(fractions)::bigint, sum(points)::bigint, max(highest), sum(low_points)::bigint
        from by_group group by file, agent_id
        qualify groups <= {max_groups} or row_number() over (partition by file) = 1"""
    )
    for file, agent, groups, fractions, points, highest, low_points in connection.fetchall():
        tallies[file].groups = groups
        if highest is not None:
            tallies[file].claims[agent] = Claims(fractions, points, highest, low_points)
    return tallies


def decide_month_first(tally: Tally) -> bool:
    """Say whether the month comes first, or raise `Refusal` if the dates leave doubt."""
    advice = (
        "Give --date-order day_first or month_first (`date_order` in a [[sources]] entry), or "
        "write the dates as 2026-01-31."
    )
    if tally.order_clues & _DAY_FIRST and tally.order_clues & _MONTH_FIRST:
        raise Refusal(f"some of its dates have the day first and others the month. {advice}")
    if tally.order_clues == _EITHER:
        raise Refusal(
            "its dates (decided_at, resolved_at or due_at) are ambiguous: they could have the day "
            f"or the month first, and no day above 12 tells which. {advice}"
        )
    return bool(tally.order_clues & _MONTH_FIRST)
