"""Parquet files."""

from pathlib import Path

import duckdb

from ledger_pipelines.engine import parquet_scan
from ledger_pipelines.ingest.formats.sheet import Layout, Opening, Sheet
from ledger_pipelines.ingest.rows import Refusal

DAMAGED = "it is a damaged or unfinished Parquet file. Export it again, or wait until it is whole."


def open_parquet(path: Path, opening: Opening) -> Sheet:
    scan = parquet_scan([path])
    try:
        table = opening.connection.sql(f"select * from {scan}")
        [(rows,)] = opening.connection.execute(f"select count(*) from {scan}").fetchall()
        layout = Layout("parquet", tuple(table.columns), types=tuple(map(str, table.types)))
    except (duckdb.Error, UnicodeDecodeError):
        raise Refusal(DAMAGED) from None
    return Sheet(path, layout, rows)


def as_text(column: str, column_type: str) -> str:
    """A typed column as the text that a CSV of it would hold."""
    if column_type.endswith("]") or column_type.startswith(("STRUCT", "MAP", "VARIANT")):
        return f"to_json({column})::varchar"
    if column_type in ("FLOAT", "DOUBLE"):
        # pandas makes floats of whole ids as soon as one is missing, and NaN of the missing one.
        return f"nullif(regexp_replace({column}::varchar, '\\.0$', ''), 'nan')"
    if column_type == "BLOB":
        return f"coalesce(try(decode({column})), {column}::varchar)"
    if column_type == "TIMESTAMP WITH TIME ZONE":
        # Formatting through the time zone library is many times slower.
        return f"make_timestamp(epoch_us({column}))::varchar || 'Z'"
    return f"{column}::varchar"
