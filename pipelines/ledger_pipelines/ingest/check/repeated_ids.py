"""Refuses a graded file in which one `id` stands for several rows, as with epochs or seeds."""

from collections.abc import Sequence
from itertools import combinations

import duckdb

from ledger_pipelines.engine import literal, parquet_scan
from ledger_pipelines.ingest.find.worklist import Reading
from ledger_pipelines.ingest.read.staging import Part

_JUDGE = ("resolved_at", "verifier", "judge_version", "reviewer_id", "run_id", "round_id")
_GROUP = "id, agent_id, task_type"
_COLUMNS_TRIED = 8
_MOST_KEYS = 3


def refuse_repeated_ids(
    connection: duckdb.DuckDBPyConnection, readings: Sequence[Reading], parts: Sequence[Part]
) -> None:
    """Refuse each such file and add to its hint the columns that tell the rows apart.

    One row that stands twice is left to the quarantine, and each reviewer may have a row.
    """
    for part in parts:
        if not part.graded or "id" not in part.columns:
            continue
        rows = parquet_scan([piece.path for piece in part.pieces], union_by_name=True)
        judge = ", ".join(["id", *(name for name in _JUDGE if name in part.columns)])
        # A dated export may repeat a row with columns of its own, such as the time of export.
        extra = "if(undated, extra, null)" if "extra" in part.columns else "null"
        when = "decided_at" if "decided_at" in part.columns else "null"
        for number, count in connection.execute(
            f"""select file, count(*) from (
                select file from {rows} where id is not null
                    and hash(file, {_GROUP}) in (
                        select hash(file, {_GROUP}) from {rows} group by all having count(*) > 1)
                group by file, {_GROUP}
                having count(distinct hash(claim, {when})) > 1
                    or count(distinct hash({judge}, correct, {extra}))
                        > count(distinct hash({judge}))
            ) group by file having count(*) > 1"""
        ).fetchall():
            reading = readings[number]
            mine = f"(from {rows} where file = {number} and id is not null)"
            reading.hint["key"] = _keys(connection, mine, part.columns) or ["COLUMN"]
            found = f"{count:,} of its ids stand for several rows that differ."
            reading.refusal = f"{reading.refusal} Also, {found}" if reading.refusal else found


def _keys(connection: duckdb.DuckDBPyConnection, rows: str, columns: Sequence[str]) -> list[str]:
    """Return the fewest columns, with the fewest values, that tell all the rows apart."""
    values = {name: name for name in ("run_id", "round_id") if name in columns}
    if "extra" in columns:
        for (name,) in connection.execute(
            f"""select name from (select unnest(json_keys(extra)) as name, extra from {rows})
            group by name order by count(distinct extra ->> json_pointer(name)) = 1,
                count(distinct extra ->> json_pointer(name)), name limit {_COLUMNS_TRIED}"""
        ).fetchall():
            values[name] = f"extra ->> json_pointer({literal(name)})"
    tried = [keys for size in range(_MOST_KEYS) for keys in combinations(values, size + 1)]
    counts = (f"count(distinct hash({_GROUP}, {', '.join(values[k] for k in t)}))" for t in tried)
    [(total, *distinct)] = connection.execute(
        f"select {', '.join(['count(*)', *counts])} from {rows}"
    ).fetchall()
    return next((list(keys) for keys, n in zip(tried, distinct, strict=True) if n == total), [])
