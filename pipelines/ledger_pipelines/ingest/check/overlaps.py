"""Finds the graded files that repeat another, as copies, near-copies and rolling exports do.

A copy is told by comparing whole files, verdicts included, since two runs of an evaluation share
rows by chance. Where a part is repeated, a dated row takes the id of the first, and so counts once.
Without a date or an id nothing says which rows are the repeated ones, so the file is refused.
"""

import math
from collections import defaultdict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ledger_pipelines.ingest.check.deduplication import DECISION_HASH, select_current
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.store.ledger.free_text import COMPARABLE_EXTRA
from ledger_pipelines.store.ledger.manifest import LogFile

_ROW_HASH = f"""hash(agent_id, task_type, round(claimed_confidence, 4),
    coalesce(logged_id, {COMPARABLE_EXTRA}), if(undated, null, decided_at), correct, void)"""
# An undated file is compared with the one before it, and with so many that are most like it.
_MOST_COMPARED = 8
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


Rows = NDArray[np.uint64]

_BITS = 20
_BASE = 0x9E3779B97F4A7C15


def set_copies_aside(run: Run) -> None:
    """Move such rows from `graded_rows` to `copied_rows`, and note whose copy each file is."""
    graded = [reading for reading in run.readings if reading.origin and not reading.refusal]
    for reading in graded:
        reading.copy_of = ""
    fresh = [r for r in graded if not (b := r.file.before) or not b.stored or b.copy_of]
    if not fresh or len(graded) + len(run.manifest.logs) < 2:
        return
    names = _hash_rows(run, graded, fresh)
    alike = defaultdict(list)
    for file, *whole in run.fetch(
        "select file, count(*), sum(row_hash) from row_hashes group by file"
    ):
        alike[tuple(whole)].append(file)
    undecided = {reading.number for reading in fresh}
    equals = {file: sorted(files) for files in alike.values() for file in files}
    for reading in sorted(fresh, key=lambda reading: reading.file.log.size):
        before = reading.file.before
        suspects = (reading.file.copy_of, before and before.copy_of)
        named = names if any(suspects) else {}
        for other in [*equals.get(reading.number, ()), *(n for n in named if names[n] in suspects)]:
            if other in undecided or names[other] == reading.name:
                continue
            # One of the two may have grown since, but the shorter must be whole in the longer.
            [(copied,)] = run.fetch(
                f"""insert into copied_rows
                with numbered as materialized (
                    select *, row_number() over (partition by file, row_hash order by seq) as nth
                    from row_hashes where file in ({reading.number}, {other}))
                select seq, file, id from (from numbered where file = {reading.number})
                semi join (from numbered where file = {other}) using (row_hash, nth)
                qualify count(*) over () = (
                    select min(n) from (select count(*) as n from numbered group by file))"""
            )
            if copied:
                reading.copy_of = names[other]
                break
        undecided.remove(reading.number)
    run.fetch("delete from graded_rows where seq in (select seq from copied_rows)")


def _hash_rows(run: Run, graded: list[Reading], fresh: list[Reading]) -> dict[int, str]:
    """Fill `row_hashes` with this run's rows, and those of stored files that may be originals.

    Return the name for each `file` in it. The stored ones have numbers below zero.
    """
    run.fetch(
        f"""create temp table row_hashes as select file, seq, id, {_ROW_HASH} as row_hash
        from graded_rows where file in {[reading.number for reading in graded]}"""
    )
    counts = dict(run.fetch("select file, count(*) from row_hashes group by file"))
    sizes = set(counts.values())
    suspects = {r.file.copy_of for r in fresh} | {b.copy_of for r in fresh if (b := r.file.before)}
    again = {r.file.before.name for r in graded if r.file.before and r.number in counts}
    logs = {
        -number: log
        for number, log in enumerate(run.manifest.logs, 1)
        if log.origin and (log.stored in sizes or log.name in suspects)
    }
    if logs:
        # A file that is read again keeps only its dated rows for certain.
        run.fetch(
            f"""insert into row_hashes select log, 0, id, {_ROW_HASH} from ({_stored(run, logs)})
            where not undated or log not in {[0, *(n for n in logs if logs[n].name in again)]}"""
        )
    return {n: log.name for n, log in logs.items()} | {r.number: r.name for r in graded}


def _stored(run: Run, logs: dict[int, LogFile], condition: str = "true") -> str:
    """Return a SELECT of the decisions that these files gave, each with its latest verdict.

    Its `log` is the file's key in `logs`, and its `seq` follows the order in which they are stored.
    """
    held = [(n, log.name, *place) for n, log in logs.items() for place in log.held_as().items()]
    run.create_table("held", held, log="integer", name="text", batch="text", source_file="text")
    batches = {batch for log in logs.values() for batch in log.batches}
    decisions, outcomes = (
        select_current(run, table, run.select_stored(table, batches))
        for table in ("decisions", "outcomes")
    )
    return f"""from (select *, row_number() over () as seq from ({decisions}) where {condition})
        join held using (batch, source_file)
        left join (
            select decision_id, arg_max_null(correct, known_at) as correct,
                arg_max(void, known_at) as void
            from ({outcomes}) group by decision_id
        ) on decision_id = id"""


def settle(run: Run) -> bool:
    """Let each shared row count once or refuse its file, and say whether a file was refused."""
    graded = [reading for reading in run.readings if reading.origin and not reading.refusal]
    names = {reading.name for reading in graded}
    if len(names | {log.name for log in run.manifest.logs if log.origin}) < 2:
        return False
    _gather(run, graded)
    if _refuse_undated(run):
        return True
    _merge_dated(run)
    return False


def _gather(run: Run, graded: list[Reading]) -> None:
    """Fill `overlapping` with the rows, new and stored, of each group and day that two files have.

    `log` numbers the files, the stored ones first, and `file` is null for a stored row.
    """
    logs = sorted((log for log in run.manifest.logs if log.origin), key=lambda log: log.revision)
    numbers = {log.name: number for number, log in enumerate(logs)}
    read = []
    for reading in graded:
        name = reading.file.before.name if reading.file.before else reading.name + "\0"
        read.append((reading.number, numbers.setdefault(name, len(numbers)), reading.name))
    run.create_table("read_logs", read, file="integer", log="integer", name="text")
    same_days = "undated or decided_at::date in (select decided_at::date from new)"
    run.fetch(
        f"""create temp table overlapping as
        with new as materialized (
            select log, name, file, seq, {_COLUMNS}, correct
            from graded_rows join read_logs using (file) where {_AT_RISK}
        ),
        old as (
            select log, name, seq, {_COLUMNS}, correct
            from ({_stored(run, dict(enumerate(logs)), same_days)}) where {_AT_RISK}
        )
        from (from new union all by name from old where stratum in (select stratum from new))
        qualify min(log) over (partition by stratum) < max(log) over (partition by stratum)"""
    )


def _refuse_undated(run: Run) -> bool:
    """Refuse each file whose undated rows repeat another's, and say whether there was one."""
    run.fetch(
        """create temp table undated_rows as
        select *, hash(fields, version, correct) as narrow, hash(narrow, others) as wide,
            (file is not null, log) as file_order
        from overlapping where undated
        qualify file is not null or count(file) over (partition by log) = 0"""
    )
    pairs = run.fetch(
        f"""with kinds as materialized (
            select distinct * from (
                select file_order, log, file, name, unnest([narrow, wide]) as row_hash
                from undated_rows)
        )
        select any_value(new.file), new.log, old.log, any_value(old.name)
        from kinds as new join kinds as old using (row_hash)
        where new.file is not null and old.file_order < new.file_order
        group by new.log, old.log, old.file_order
        qualify row_number() over (partition by new.log order by count(*) desc, old.file_order desc)
                <= {_MOST_COMPARED}
            or row_number() over (partition by new.log order by old.file_order desc) = 1
        order by new.log, count(*) desc, old.log"""
    )
    if not pairs:
        return False
    rows = run.connection.sql(
        "select log, narrow, wide from undated_rows order by agent_id, task_type, zone, seq"
    )
    hashes = {
        log: [own[key].to_numpy() for key in _KEYS] for (log,), own in rows.pl().group_by("log")
    }
    refused = False
    for number, new, old, name in pairs:
        reading = run.readings[number]
        if not reading.refusal and any(map(beyond_chance, hashes[old], hashes[new])):
            refused, before = True, reading.file.before
            cause = (
                f"it repeats more rows of {name} than chance explains, and they have no id or "
                "date by which to count them once. Keep each row in one file, or give the rows of "
                "both a `decided_at`. If the files are runs on the same questions, name the "
                f"question's column: {reading.recipe.form.spell(columns={'item_id': 'COLUMN'})}."
            )
            if before and before.stored:
                cause += (
                    " What was stored from it still counts, until you take it out with "
                    f"`confidence-ledger withdraw` ({', '.join(before.batches)})."
                )
            reading.refuse(cause)
    return refused


def _merge_dated(run: Run) -> None:
    """Give each dated row that an earlier file has too the id that it has there."""
    # A time of day marks a row well enough that a later file may change its verdict.
    rows = run.connection.sql(
        """select log, file, seq, id, stratum, version, decided_at != decided_at::date as timed,
            hash(fields, if(timed, null, correct)) as narrow, hash(narrow, others) as wide,
            if(timed or logged_id is null, null, hash(stratum, logged_id)) as question
        from overlapping where not undated
            and (file is null or id not in (select id from overlapping where file is null))
        order by agent_id, task_type, zone, decided_at, log, seq"""
    ).pl()
    merged = rows.select("seq", first="id").clear()
    earlier = rows.filter(pl.col("file").is_null())
    for new in rows.drop_nulls("file").sort("file", maintain_order=True).partition_by("file"):
        shared = _shared(earlier, new)
        run.readings[new["file"][0]].shared = shared.height
        merged = pl.concat([merged, shared])
        earlier = pl.concat([earlier, new.join(shared, "seq", "anti", maintain_order="left")])
    if merged.height:
        run.connection.register("merged", merged.to_arrow())
        run.fetch(
            "update graded_rows set id = first from merged where merged.seq = graded_rows.seq"
        )
        run.connection.unregister("merged")


def _shared(earlier: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Return the `seq` of each of a file's rows that is repeated, and the id of the `first`."""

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


def beyond_chance(first: Rows, second: Rows) -> bool:
    """Say whether one file repeats rows of the other, more than two samples of like work would.

    A file is given as the hashes of its rows, in order. Each test errs about once in a million.
    """
    return _share_rare_rows(first, second) or _share_a_run(first, second)


def _share_rare_rows(first: Rows, second: Rows) -> bool:
    """Say whether the rows that occur just twice are too often one in each file, in any order."""
    values, counts = np.unique(np.append(first, second), return_counts=True)
    pairs, ordered = values[counts == 2], np.sort(first)
    split = int((ordered.searchsorted(pairs, "right") - ordered.searchsorted(pairs) == 1).sum())
    if not split:
        return False
    share, total = split / len(pairs), len(first) + len(second)
    expected = 2 * len(first) * len(second) / (total * (total - 1))
    if share <= expected:
        return False
    # Chernoff's bound on a binomial tail.
    bits = split * math.log2(share / expected)
    if share < 1:
        bits += (len(pairs) - split) * math.log2((1 - share) / (1 - expected))
    return bool(bits > _BITS)


def _share_a_run(first: Rows, second: Rows) -> bool:
    """Say whether both have a run of rows that is too unlikely to occur twice.

    Each row is as likely as it is after the row before it, so sorted files share no such run.
    """
    rows, needed = np.append(first, second), _BITS + math.log2(len(first) * len(second))
    # A step adds at most log2(len(rows)) bits, and most files share no run of the least length.
    shortest = rows
    for step in range(1, int(needed / math.log2(len(rows))) + 1):
        shortest = shortest[:-1] * np.uint64(_BASE) + rows[step:]
    if np.diff(np.sort(shortest)).all():
        return False

    def frequency(values: Rows) -> NDArray[np.intp]:
        _, value, counts = np.unique(values, return_inverse=True, return_counts=True)
        return counts[value]

    def powers(base: int) -> Rows:
        return np.full(len(rows), base, np.uint64).cumprod(dtype=np.uint64)

    steps = rows[:-1] * np.uint64(_BASE) + rows[1:]
    bits = np.append(0, np.cumsum(np.log2(frequency(rows[:-1]) / frequency(steps))))
    # From each row, the shortest run that is unlikely enough, as a rolling hash.
    ends = bits.searchsorted(bits + needed)
    sums = np.append(np.uint64(0), np.cumsum(rows * powers(_BASE)))
    runs = (sums[np.minimum(ends + 1, len(rows))] - sums[:-1]) * powers(pow(_BASE, -1, 2**64))
    in_second = (np.arange(len(rows)) >= len(first)) & (ends < len(rows))
    return bool(np.isin(runs[in_second], runs[ends < len(first)]).any())
