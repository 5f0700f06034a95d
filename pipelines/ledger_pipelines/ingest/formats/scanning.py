"""Reads sheets: all their cells through DuckDB, or a few rows with their lines."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import msgspec

from ledger_pipelines.engine import identifier, literal, parquet_scan
from ledger_pipelines.ingest.formats import parquet
from ledger_pipelines.ingest.formats.sheet import RAW_CHARACTERS, Layout, Sheet, storable

_PLACE = msgspec.json.Decoder(msgspec.defstruct("Place", [("line", int), ("raw", str)]))
_DUCKDB_OBJECT_BYTES = 2**24


def select_cells(layout: Layout, paths: Sequence[Path], max_line_bytes: int) -> str:
    """All cells as text in `c0`, `c1`, ..., in the files' order, beside `file_index`.

    Nothing is left to detection, which would take the types from a sample.
    """
    positions = [f"c{index}" for index in range(len(layout.columns))]
    if layout.format == "parquet":
        cells = map(parquet.as_text, positions, layout.types)
        scan = f"{parquet_scan(paths)} as sheet({', '.join(positions)})"
    else:
        names = layout.columns if layout.format == "jsonl" else positions
        cells = map(identifier, names)
        files = ", ".join(literal(glob.escape(str(path))) for path in paths)
        columns = ", ".join(f"{literal(name)}: 'varchar'" for name in names)
        options = (
            f"[{files}], columns = {{{columns}}}, auto_detect = false, "
            "hive_partitioning = false, compression = 'uncompressed'"
        )
        if layout.format == "csv":
            scan = (
                f"read_csv({options}, header = true, delim = {literal(layout.delimiter)}, "
                "quote = '\"', escape = '\"', comment = '', strict_mode = true)"
            )
        else:
            # DuckDB sets this much aside for each file. Escapes lengthen a converted row.
            longest = (
                8 * max_line_bytes + 2**20 if layout.format == "converted" else _DUCKDB_OBJECT_BYTES
            )
            size = min(max(path.stat().st_size for path in paths) + 2**16, longest, 2**31)
            scan = (
                f"read_json({options}, format = 'nd', records = true, maximum_object_size = {size})"
            )
    selected = ", ".join(f"{cell} as {name}" for cell, name in zip(cells, positions, strict=True))
    return f"select file_index, {selected} from {scan}"


def locate(
    sheet: Sheet, rows: Sequence[int], connection: duckdb.DuckDBPyConnection
) -> Iterator[tuple[int, str]]:
    """The line and the text of each of `rows`, which are counted from 0 and rise."""
    if sheet.layout.format == "parquet":
        yield from _locate_in_parquet(sheet, rows, connection)
        return
    wanted = iter(rows)
    target = next(wanted, None)
    row = -2 if sheet.layout.format == "csv" else -1
    with sheet.path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.isspace() and sheet.layout.format != "csv":
                continue
            row += 1
            if row == target:
                if sheet.layout.format == "converted":
                    place = _PLACE.decode(line)
                    yield msgspec.structs.astuple(place)
                else:
                    yield number, storable(line.rstrip(b"\r\n").decode("utf-8", "surrogateescape"))
                if (target := next(wanted, None)) is None:
                    return
    # The file was cut or rotated in the meantime.
    for _ in (*wanted, *([] if target is None else [target])):
        yield 0, ""


def _locate_in_parquet(
    sheet: Sheet, rows: Sequence[int], connection: duckdb.DuckDBPyConnection
) -> Iterator[tuple[int, str]]:
    cells = select_cells(sheet.layout, [sheet.path], 0)
    pairs = ", ".join(f"{literal(name)}, c{i}" for i, name in enumerate(sheet.layout.columns))
    with connection.cursor() as cursor:
        cursor.execute(
            f"""select line, left(json_object({pairs}), {RAW_CHARACTERS})
            from (select *, row_number() over () as line from ({cells}))
            where line - 1 in (select unnest(from_json($rows, '["bigint"]'))) order by line""",
            {"rows": msgspec.json.encode(list(rows)).decode()},
        )
        while found := cursor.fetchmany(10_000):
            yield from found
