"""Finds the graded files that repeat a part of another, as near-copies and rolling exports do.

A dated row that is repeated takes the id of the first, and so counts once. Without a date or an id
nothing says which rows are the repeated ones, so the file is refused.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ledger_pipelines.ingest.check.deduplication import DECISION_HASH, standing
from ledger_pipelines.ingest.find.worklist import Reading
from ledger_pipelines.ingest.workspace import Workspace
from ledger_pipelines.store.ledger.free_text import COMPARABLE_EXTRA

if TYPE_CHECKING:
    import polars as pl

# An undated file is compared with the one before it, and with so many that are most like it.
_MOST_RIVALS = 8
# Two runs on one day give more than this share of their ids another claim or verdict.
_EDITED = 0.02
# Rows are compared by their fields, and then with their other columns, to which exports may add.
_KEYS = ("narrow", "wide")

_COLUMNS = f"""id, agent_id, task_type, zone, undated, decided_at, logged_id,
    hash(agent_id, task_type, if(undated, null, decided_at::date)) as stratum,
    hash({DECISION_HASH}, logged_id) as fields, hash({COMPARABLE_EXTRA}) as others,
    extra ->> 'agent_version' as version"""
# Undated rows that name their item add no certainty when they are repeated.
_AT_RISK = """prefix(id, 'g-') and not (
    undated and (logged_id is not null or (extra ->> 'item_id') is not null))"""


def settle(workspace: Workspace, readings: Sequence[Reading]) -> bool:
    """Let each shared row count once or refuse its file, and say whether a file was refused."""
    graded = [reading for reading in readings if reading.origin and not reading.refusal]
    names = {reading.name for reading in graded}
    if len(names | {log.name for log in workspace.manifest.logs if log.origin}) < 2:
        return False
    _gather(workspace, graded)
    if _refuse_undated(workspace, readings):
        return True
    _merge_dated(workspace, readings)
    return False


def _gather(workspace: Workspace, graded: list[Reading]) -> None:
    """Fill `rivals` with the rows, new and stored, of each group and day that two files have.

    `log` numbers the files, the stored ones first, and `file` is null for a stored row.
    """
    sql, manifest = workspace.connection, workspace.manifest
    logs = sorted((log for log in manifest.logs if log.origin), key=lambda log: log.revision)
    numbers = {log.name: number for number, log in enumerate(logs)}
    read = []
    for reading in graded:
        name = reading.file.before.name if reading.file.before else reading.name + "\0"
        read.append((reading.number, numbers.setdefault(name, len(numbers)), reading.name))
    held = [(*pair, numbers[log.name], log.name) for log in logs for pair in log.held_as().items()]
    for table, columns, rows in (
        ("read_logs", ("file", "log", "name"), read),
        ("held_logs", ("batch", "source_file", "log", "name"), held or [("", "", -1, "")]),
    ):
        lists = ", ".join(f"unnest(?) as {column}" for column in columns)
        sql.execute(
            f"create temp table {table} as select {lists}", [*map(list, zip(*rows, strict=True))]
        )
    batches = {batch for batch, *_ in held}
    files = [name for batch in manifest.batches if batch.id in batches for name in batch.files]
    decisions, outcomes = (
        standing(sql, workspace.lake, table, [name for name in files if name.startswith(table)])
        for table in ("decisions", "outcomes")
    )
    sql.execute(
        f"""create temp table rivals as
        with new as materialized (
            select log, name, file, seq, {_COLUMNS}, correct
            from graded_rows join read_logs using (file) where {_AT_RISK}
        ),
        old as (
            select log, name, seq, {_COLUMNS}
            from (
                select *, row_number() over () as seq from ({decisions})
                where undated or decided_at::date in (select decided_at::date from new)
            ) join held_logs using (batch, source_file)
            where {_AT_RISK}
        )
        from (
            from new union all by name
            select old.*, correct from old left join (
                select decision_id, arg_max_null(correct, known_at) as correct
                from ({outcomes}) group by decision_id
            ) on decision_id = id
            where stratum in (select stratum from new)
        )
        qualify min(log) over (partition by stratum) < max(log) over (partition by stratum)"""
    )


def _refuse_undated(workspace: Workspace, readings: Sequence[Reading]) -> bool:
    """Refuse each file whose undated rows repeat another's, and say whether there was one."""
    from ledger_pipelines.ingest.check.chance import beyond_chance

    sql = workspace.connection
    sql.execute(
        """create temp table undated_rivals as
        select *, hash(fields, version, correct) as narrow, hash(narrow, others) as wide,
            (file is not null, log) as turn
        from rivals where undated
        qualify file is not null or count(file) over (partition by log) = 0"""
    )
    pairs = sql.execute(
        f"""with kinds as materialized (
            select distinct * from (
                select turn, log, file, name, unnest([narrow, wide]) as looks from undated_rivals)
        )
        select any_value(new.file), new.log, old.log, any_value(old.name)
        from kinds as new join kinds as old using (looks)
        where new.file is not null and old.turn < new.turn group by new.log, old.log, old.turn
        qualify row_number() over (partition by new.log order by count(*) desc, old.turn desc)
                <= {_MOST_RIVALS}
            or row_number() over (partition by new.log order by old.turn desc) = 1
        order by new.log, count(*) desc, old.log"""
    ).fetchall()
    if not pairs:
        return False
    rows = sql.sql(
        "select log, narrow, wide from undated_rivals order by agent_id, task_type, zone, seq"
    )
    looks = {
        log: [own[key].to_numpy() for key in _KEYS] for (log,), own in rows.pl().group_by("log")
    }
    refused = False
    for number, new, old, name in pairs:
        reading = readings[number]
        if not reading.refusal and any(map(beyond_chance, looks[old], looks[new])):
            refused, before = True, reading.file.before
            reading.refusal = (
                f"it repeats more rows of {name} than chance explains, and they have no id or "
                "date by which to count them once. Keep each row in one file, or give the rows of "
                "both a `decided_at`. If the files are runs on the same questions, name the "
                f"question's column: {reading.recipe.form.spell(columns={'item_id': 'COLUMN'})}."
            )
            if before and before.stored:
                reading.refusal += (
                    " What was stored from it still counts, until you take it out with "
                    f"`confidence-ledger withdraw` ({', '.join(before.batches)})."
                )
    return refused


def _merge_dated(workspace: Workspace, readings: Sequence[Reading]) -> None:
    """Give each dated row that an earlier file has too the id that it has there."""
    import polars as pl

    sql = workspace.connection
    # A time of day marks a row well enough that a later file may change its verdict.
    rows = sql.sql(
        """select log, file, seq, id, stratum, version, decided_at != decided_at::date as timed,
            hash(fields, if(timed, null, correct)) as narrow, hash(narrow, others) as wide,
            if(timed or logged_id is null, null, hash(stratum, logged_id)) as question
        from rivals
        where not undated and (file is null or id not in (select id from rivals where file is null))
        order by agent_id, task_type, zone, decided_at, log, seq"""
    ).pl()
    merged = rows.select("seq", first="id").clear()
    earlier = rows.filter(pl.col("file").is_null())
    for new in rows.drop_nulls("file").sort("file", maintain_order=True).partition_by("file"):
        shared = _shared(earlier, new)
        readings[new["file"][0]].shared = shared.height
        merged = pl.concat([merged, shared])
        earlier = pl.concat([earlier, new.join(shared, "seq", "anti", maintain_order="left")])
    if merged.height:
        sql.register("merged", merged.to_arrow())
        sql.execute(
            "update graded_rows set id = first from merged where merged.seq = graded_rows.seq"
        )
        sql.unregister("merged")


def _shared(earlier: "pl.DataFrame", new: "pl.DataFrame") -> "pl.DataFrame":
    """Return the `seq` of each of a file's rows that is repeated, and the id of the `first`."""
    import polars as pl

    from ledger_pipelines.ingest.check.chance import beyond_chance

    def among(column: str, rows: pl.DataFrame) -> pl.Expr:
        return pl.col(column).is_in(rows[column].implode())

    none = new.select("seq", first="id").clear()
    other_version = ~among("version", new).fill_null(True) & new["version"].is_not_null().any()
    old = earlier.filter(among("stratum", new), ~other_version, pl.col("log") != new["log"][0])
    new = new.filter(among("stratum", old))
    asked_again = new.filter(among("question", old))
    if new.is_empty() or asked_again.filter(~among("narrow", old)).height > _EDITED * new.height:
        return none
    for key in _KEYS:
        distinct = all(rows["timed"].all() and rows[key].is_unique().all() for rows in (old, new))
        if distinct or beyond_chance(old[key].to_numpy(), new[key].to_numpy()):
            nth = pl.int_range(pl.len()).over(key)
            firsts = old.select(key, first="id", nth=nth)
            return new.select(key, "seq", nth=nth).join(firsts, [key, "nth"]).select("seq", "first")
    return none
