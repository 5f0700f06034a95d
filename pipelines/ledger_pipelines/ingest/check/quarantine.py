"""Keeps `rejected`: each row that stands rejected now, with its line, its reason and its text."""

import glob
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ledger_pipelines.engine import literal
from ledger_pipelines.ingest.check.candidates import ROW_BITS
from ledger_pipelines.ingest.check.erased_rows import ErasedRows
from ledger_pipelines.ingest.find.state import Run
from ledger_pipelines.ingest.read.formats.parsed import locate, unreadable_lines
from ledger_pipelines.ingest.read.staging import Staged
from ledger_pipelines.ingest.rows import Problem
from ledger_pipelines.schema import COLUMNS

# A wrong mapping can reject millions of rows.
_PAGE_ROWS = 500_000
_GATHERED = "rejections.jsonl"


def gather(run: Run, staged: Staged, erased: ErasedRows | None) -> None:
    """Write this run's rejections to scratch as JSON Lines, and count them on their readings."""
    encode = msgspec.json.Encoder().encode
    with (run.scratch / _GATHERED).open("wb") as file:
        for number, line, fault, reason, raw in _rejections(run, staged):
            reading = run.readings[number]
            if erased:
                reason, raw = erased.line(reading, reason, raw)
            reading.quarantined += 1
            problem = Problem(line, fault, reason)
            reading.first_problem = min(reading.first_problem or problem, problem)
            record = {"source_file": reading.name, "line": line, "reason": reason, "raw": raw}
            file.write(encode(record) + b"\n")


def _rejections(run: Run, staged: Staged) -> Iterator[tuple[int, int, str, str, str]]:
    """Yield the reading, line, fault, reason and text of each row that is rejected."""
    for number, logs in staged.logs.items():
        reading = run.readings[number]
        for parsed in [] if reading.refusal else logs:
            for line, reason, raw in unreadable_lines(parsed):
                # Only a tool's reader quotes the record in its reason.
                fault = "its record cannot be read" if reading.recipe.is_tool else reason
                yield number, line, fault, reason, raw
    affected = run.fetch(
        f"""create temp table rejected_rows as
        select seq, file, problem, as_reason(problem, problem_cell) as reason from invalid_rows
        union all select seq, file, 'it conflicts with an earlier row', conflict
        from skipped_rows where conflict is not null
        order by seq;
        select distinct seq >> {ROW_BITS} as part, file from rejected_rows order by all"""
    )
    for index, number in affected:
        files = dict(staged.parts[index].logs)
        earlier = list(files)[: list(files).index(number)]
        start = (index << ROW_BITS) + sum(files[other].rows for other in earlier)
        end, done = start + files[number].rows, start - 1
        while page := run.fetch(
            f"""select seq, problem, reason from rejected_rows
            where seq > {done} and seq < {end} order by seq limit {_PAGE_ROWS}"""
        ):
            places = locate(files[number], [seq - start for seq, *_ in page], run.connection)
            for (_, fault, reason), (line, raw) in zip(page, places, strict=True):
                yield number, line, fault, reason, raw
            done = page[-1][0]


def rewrite(run: Run, stored: str, carried: dict[str, str], path: Path) -> None:
    """Write the gathered rows, and the `stored` ones of the files that are `carried`."""
    (gathered := run.scratch / _GATHERED).touch()
    run.create_table("carried", carried.items(), old="varchar", new="varchar")
    columns = ", ".join(f"{name}: '{kind}'" for name, kind in COLUMNS["rejected"].items())
    run.fetch(
        f"""copy (
            select new as source_file, line, reason, raw
            from ({stored}) as stored join carried on old = stored.source_file
            union all from read_json(
                {literal(glob.escape(str(gathered)))}, columns = {{{columns}}}, format = 'nd',
                hive_partitioning = false
            )
            order by source_file, line, reason
        ) to {literal(path)} (format parquet)"""
    )
