"""Finds the stored rows that a new reading of their own file replaces.

It leaves the tables `stale_decisions`, `stale_outcomes` and `own_rows`. Stored rows are named by
`batch`, `source_file` and their id, and an outcome also by the hash of its `content`.
"""

from collections.abc import Sequence

import duckdb

from ledger_pipelines.engine import literal
from ledger_pipelines.ingest.check.deduplication import (
    DECISION_HASH,
    JUDGE_KEY,
    OUTCOME_HASH,
    standing,
)
from ledger_pipelines.ingest.check.edits import may_hold_edits
from ledger_pipelines.ingest.find.worklist import Reading
from ledger_pipelines.ingest.workspace import Workspace
from ledger_pipelines.schema import select_all
from ledger_pipelines.store.ledger.free_text import COMPARABLE_EXTRA

_DECISION = "file, batch, source_file, id"
_OUTCOME = f"file, batch, source_file, decision_id, {OUTCOME_HASH} as content"
# Their record of a decision holds all its scores, so one that is absent was taken back.
_WHOLE_RECORDS = ("inspect", "lm_eval", "mlflow")


def find_stale(workspace: Workspace, readings: Sequence[Reading], has_graded: bool) -> None:
    """Fill the tables, and date the rows that replace undated ones as those were dated."""
    sql = workspace.connection
    sql.execute(
        """create temp table own_rows (file integer, batch varchar, source_file varchar);
        create temp table stale_decisions (
            file integer, batch varchar, source_file varchar, id varchar);
        create temp table stale_outcomes (
            file integer, batch varchar, source_file varchar, decision_id varchar, content ubigint
        )"""
    )
    by_file: dict[int, list[Reading]] = {}
    for reading in readings:
        if reading.file.before and reading.file.before.batches:
            by_file.setdefault(id(reading.file), []).append(reading)
    for of_file in by_file.values():
        first = of_file[0]
        assert first.file.before
        held = first.file.before.held_as()
        sql.executemany(
            "insert into own_rows values (?, ?, ?)",
            [(reading.number, *pair) for reading in of_file for pair in held.items()],
        )
        is_tool = first.recipe.is_tool
        if any(reading.refusal for reading in of_file) or (is_tool and not first.file.is_remapped):
            continue
        for table in ("decisions", "outcomes"):
            batches = (batch for batch in workspace.manifest.batches if batch.id in held)
            names = [n for batch in batches for n in batch.files if n.startswith(f"{table}/")]
            sql.execute(
                f"""create or replace temp view old_{table} as
                from ({select_all(table, workspace.lake.root, names)})
                join (from own_rows where file = {first.number}) using (batch, source_file)"""
            )
        mine = f"file in {[reading.number for reading in of_file]}"
        if _replace_reading(sql, of_file, mine, has_graded) or is_tool:
            continue
        if first.copy_of:
            _replace_copied(sql, mine)
        if first.file.grew and first.file.before.open_batch:
            _replace_cut_line(sql, first.file.before.open_batch, mine, first.graded, len(of_file))
    _replace_revised(workspace, readings, has_graded)


def _replace_revised(workspace: Workspace, readings: Sequence[Reading], has_graded: bool) -> None:
    """Take out each stored verdict whose record a changed file still holds, but without it."""
    sql, manifest = workspace.connection, workspace.manifest
    changed = [r for r in readings if not (r.refusal or r.file.unchanged)]
    if edited := [r for r in changed if r.file.before and not may_hold_edits(r)]:
        held = {batch for r in edited if r.file.before for batch in r.file.before.batches}
        names = [n for n in manifest.files_of("outcomes") if any(b in n for b in held)]
        stored = standing(sql, workspace.lake, "outcomes", names)
        record = f"hash(decision_id, resolved_at, {JUDGE_KEY})"
        new = f"select file, {record} as record, correct, void from new_outcomes"
        if has_graded:
            new += f""" union all select file, {record}, correct, void
                from (select *, id as decision_id from graded_rows) where resolved_at is not null"""
        sql.execute(
            f"""insert into stale_outcomes with new as (
                from ({new}) where file in {[r.number for r in edited]} and void is not null
            ),
            old as (
                select *, {record} as record from ({stored})
                join own_rows using (batch, source_file)
            )
            select {_OUTCOME} from old semi join new using (file, record)
            where hash(record, correct, void)
                not in (select hash(record, correct, void) from new)"""
        )
    whole = [r for r in changed if r.recipe.source.kind in _WHOLE_RECORDS]
    for source in {r.source for r in whole}:
        files = [r.number for r in whole if r.source == source]
        stored = standing(sql, workspace.lake, "outcomes", manifest.files_of("outcomes"))
        # The file that it was stored from may be gone. An edit leaves the earlier verdict its days.
        sql.execute(
            f"""insert into stale_outcomes select {_OUTCOME} from (
                select old.*, coalesce(own.file, {files[0]}) as file
                from ({stored}) as old left join own_rows as own using (batch, source_file)
                anti join new_outcomes as new on new.decision_id = old.decision_id
                    and new.id is not distinct from old.id
                    and new.known_at > old.known_at - interval 1 millisecond
                where (old.source = {literal(source)} or own.file in {files})
                    and old.decision_id in (select id from new_decisions where file in {files})
            ) where file not in {[-1, *(r.number for r in readings if r.refusal)]}"""
        )


def _replace_reading(
    sql: duckdb.DuckDBPyConnection, readings: list[Reading], mine: str, has_graded: bool
) -> bool:
    """Replace all the rows that follow their file if any now differs, and say whether so.

    New rows, and verdicts that are filled in, only add to the earlier reading.
    """
    graded = has_graded and any(reading.graded for reading in readings)
    if not (graded or readings[0].file.is_remapped):
        return False
    new = f"from new_decisions where {mine}"
    old, old_outcomes = _following(readings, mine)
    row = f"id, {DECISION_HASH}, {COMPARABLE_EXTRA}"
    verdict = f"resolved_at, {JUDGE_KEY}, void, correct"
    verdicts = f"select decision_id, {verdict} from new_outcomes where {mine}"
    if graded:
        verdicts += f" union all select id, {verdict} from graded_rows where {mine}"
    [(changed,)] = sql.execute(
        f"""select (exists ({new}) or exists ({verdicts}) or exists (from copied_rows where {mine}))
            and (exists (select {row} {old} except select {row} {new})
                or exists (select decision_id, {verdict} {old_outcomes} except ({verdicts})))"""
    ).fetchall()
    if changed:
        sql.execute(
            f"""insert into stale_decisions select {_DECISION} {old};
            insert into stale_outcomes select {_OUTCOME} {old_outcomes}"""
        )
    readings[0].overwritten = bool(
        changed and graded and not readings[0].file.is_as_before
    ) and bool(sql.execute(f"{old} and undated limit 1").fetchall())
    if changed and graded:
        sql.execute(
            f"""update graded_rows
            set decided_at = least(decided_at, (select min(decided_at) from ({old}) where undated))
            where {mine} and undated and id not in (select id {old});
            update graded_rows set decided_at = least(graded_rows.decided_at, was.decided_at)
            from ({old}) as was
            where graded_rows.{mine} and graded_rows.undated and was.id = graded_rows.id"""
        )
    return bool(changed)


def _following(readings: list[Reading], mine: str) -> tuple[str, str]:
    """Return FROM clauses of the stored decisions and outcomes that must be as their file says.

    Undated rows always must. Under a new mapping, so must all that the file still holds. Dated rows
    that have left it stay, since nothing can read them again.
    """
    file, recipes = readings[0].file, [reading.recipe for reading in readings]
    assert file.before
    decisions, outcomes = "undated", "false"
    if file.is_remapped:
        prefix = literal(max(recipe.source.id_prefix for recipe in recipes))

        def is_held(table: str, key: str, rest: str) -> str:
            new = f"(select hash({key}, {rest}) from new_{table} where {mine})"
            return f"hash({key}, {rest}) in {new} or hash({prefix} || {key}, {rest}) in {new}"

        # A graded row's `id` is made from its agent and task, which the mapping may change.
        decisions += f""" or {is_held("decisions", "id", "true")}
            or prefix(id, 'g-') and ({is_held("decisions", "logged_id", "decided_at")})"""
        outcomes = is_held("outcomes", "decision_id", "date_trunc('millisecond', known_at)")
        # A tool's row may draw on other files, which may be gone.
        if file.continues and file.before.stored <= file.before.usable and not recipes[0].is_tool:
            kinds = {recipe.source.kind for recipe in recipes}
            decisions, outcomes = str("decisions" in kinds), str("outcomes" in kinds)
    old = f"from old_decisions where ({decisions})"
    if file.is_wide:
        old += f" and agent_id in (select agent_id from new_decisions where {mine})"
    if file.before.origin or any(reading.graded for reading in readings):
        outcomes += f" or decision_id in (select id {old})"
    return old, f"from old_outcomes where ({outcomes})"


def _replace_copied(sql: duckdb.DuckDBPyConnection, mine: str) -> None:
    """Take out the rows that a copy had to itself until its original gained them too."""
    copied = f"(select id from copied_rows where {mine})"
    sql.execute(
        f"""insert into stale_decisions select {_DECISION} from old_decisions where id in {copied};
        insert into stale_outcomes select {_OUTCOME} from old_outcomes
        where decision_id in {copied}"""
    )


def _replace_cut_line(
    sql: duckdb.DuckDBPyConnection, batch: str, mine: str, graded: bool, most: int
) -> None:
    """Replace what was stored from a last line that has since been written to its end.

    The file has only grown, so that is the one row of its last batch that it no longer has.
    """

    def missing(table: str, row: str, new: str) -> str:
        return f"""from old_{table} where batch = {literal(batch)}
            and hash({row}) not in (select hash({row}) from {new})
            qualify count(*) over () <= {most}"""

    cut = missing(
        "decisions", f"id, {DECISION_HASH}, {COMPARABLE_EXTRA}", f"new_decisions where {mine}"
    )
    sql.execute(f"insert into stale_decisions select {_DECISION} {cut}")
    if graded:
        verdicts = f"(select *, id as decision_id from graded_rows where {mine})"
        cut = missing("outcomes", f"decision_id, correct, void, resolved_at, {JUDGE_KEY}", verdicts)
    else:
        cut = missing("outcomes", f"{OUTCOME_HASH}, extra", f"new_outcomes where {mine}")
    sql.execute(
        f"""insert into stale_outcomes select {_OUTCOME} {cut};
        insert into stale_outcomes select {_OUTCOME} from old_outcomes
        semi join stale_decisions on stale_decisions.id = decision_id"""
    )
