"""Views of the staged rows as the ledger would hold them, before repeats are taken out.

Each row has `seq`, its place in the run: the part's number, then its position in the part.
Its `key` is the hash of a decision's id, or of an outcome's decision and time.
"""

from collections.abc import Sequence

from ledger_pipelines.engine import literal, parquet_scan
from ledger_pipelines.ingest.check.scale import off_scale_problem, with_scale_problems
from ledger_pipelines.ingest.find.state import Run
from ledger_pipelines.ingest.read.staging import Part
from ledger_pipelines.ingest.rows import VERDICT_FIELDS, Piece, per_file
from ledger_pipelines.schema import COLUMNS

ROW_BITS = 40


def define_candidates(run: Run, staged: Sequence[Part]) -> dict[int, Part]:
    """Define `new_decisions`, `new_outcomes`, `graded_rows` and `invalid_rows`.

    Return the parts that have rows in them, by their numbers.
    """
    parts = {
        number: part
        for number, part in enumerate(staged)
        if any(not run.readings[file].refusal for file in part.tallies)
    }
    views = {f"new_{table}": [_empty(COLUMNS[table])] for table in ("decisions", "outcomes")}
    views["invalid_rows"] = [_empty({"problem": "varchar", "problem_cell": "varchar"})]
    graded = []
    for number, part in parts.items():
        rows = _rows(run, number, part)
        if part.graded:
            graded.append(_graded(run, part, rows))
        else:
            views[f"new_{part.kind}"].append(_select(_columns(run, part), rows))
        if any(tally.invalid for tally in part.tallies.values()) or off_scale_problem(run, part):
            invalid = f"select seq, file, problem, problem_cell from ({rows}) where problem != ''"
            views["invalid_rows"].append(invalid)
    if graded:
        empty = _empty({**COLUMNS["outcomes"], **COLUMNS["decisions"]})
        run.fetch(f"create temp table graded_rows as {_union([empty, *graded])}")
        names = ", ".join(f'"{name}"' for name in record_columns("decisions"))
        decisions = f"select seq, file, hash(id) as key, {names} from graded_rows"
        views["new_decisions"].append(decisions)
    for name, selects in views.items():
        run.fetch(f"create temp view {name} as {_union(selects)}")
    return parts


def _rows(run: Run, number: int, part: Part) -> str:
    """Return a SELECT of a part's rows with their `seq`, less those of refused files."""
    pieces = _union([_select_piece(piece, part) for piece in part.pieces])
    refused = [file for file in part.tallies if run.readings[file].refusal]
    return f"""select {number} as part, {number << ROW_BITS}::bigint + position as seq, *
        from {with_scale_problems(run, part, f"({pieces})")}
        {f"where file not in {refused}" if refused else ""}"""


def _columns(run: Run, part: Part) -> dict[str, str]:
    """Return the SQL for each of the ledger's columns that `part` can fill."""
    columns = {name: f'"{name}"' for name in COLUMNS[part.kind] if name in part.columns}
    if part.kind == "decisions":
        scale = per_file({n: str(run.readings[n].scale or 100) for n in part.tallies})
        columns["claimed_confidence"] = f"as_points(claim, coalesce(claim_scale, {scale}))"
    return columns


def _graded(run: Run, part: Part, rows: str) -> str:
    """Return a SELECT of a part's valid graded rows, each with the id that it is known by."""
    # Invalid rows are counted too, so that mending one does not renumber its equals.
    numbered = f"""select *,
        row_number() over (partition by file, agent_id, task_type, content order by seq) as nth
        from ({rows})"""
    own_id = "id" if "id" in part.columns else "null::varchar"
    when = "decided_at" if "decided_at" in part.columns else "null::timestamptz"
    origin = per_file({n: literal(run.readings[n].origin) for n in part.tallies})
    key = f"coalesce('id ' || {own_id}, content || nth)"
    composite = f"'g-' || left(md5(to_json([{origin}, agent_id, task_type, {key}])), 24)"
    stands_alone = f"{origin} = '' and {own_id} is not null"
    columns = _columns(run, part) | {
        "id": f"if({stands_alone}, {own_id}, {composite})",
        "logged_id": f"if({stands_alone}, null, {own_id})",
        "decided_at": f"coalesce({when}, timestamptz '{run.day} 00:00:00+00')",
        **{name: name for name in (*VERDICT_FIELDS, "void") if name in part.columns},
    }
    return _select(columns, numbered)


def _select_piece(piece: Piece, part: Part) -> str:
    """Return a SELECT of all that is staged about a piece's rows."""
    staged = parquet_scan([piece.path])
    if not piece.draft:
        return f"from {staged}"
    checks = ", ".join(name for name in part.columns if name not in COLUMNS[part.kind])
    names = ", ".join(f'draft."{name}"' for name in COLUMNS[part.kind] if name in part.columns)
    return f"""select file, position, {checks}, {names} from {staged}
        positional join {parquet_scan([piece.draft.path])} as draft"""


def record_columns(table: str) -> list[str]:
    """Return a table's columns, apart from those that follow from the file."""
    return [name for name in COLUMNS[table] if name not in ("source", "source_file", "batch")]


def _select(columns: dict[str, str], rows: str) -> str:
    """Return a SELECT of `columns` for the valid ones of `rows`."""
    selected = ", ".join(f'{sql} as "{name}"' for name, sql in columns.items())
    return f"select part, seq, file, key, {selected} from ({rows}) where problem is null"


def _empty(types: dict[str, str]) -> str:
    """Return a SELECT of no rows that has these columns."""
    types = {"part": "integer", "seq": "bigint", "file": "integer", "key": "ubigint", **types}
    columns = ", ".join(f'null::{kind} as "{name}"' for name, kind in types.items())
    return f"select {columns} where false"


def _union(selects: Sequence[str]) -> str:
    """Return the union of `selects`, joined as a tree because DuckDB limits a query's depth."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_union(selects[:half])}) union all by name ({_union(selects[half:])})"
