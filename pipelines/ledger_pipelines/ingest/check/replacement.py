"""Finds the stored rows that a new reading of their own file replaces or edits.

It fills the tables `stale_decisions` and `stale_outcomes`. Stored rows are named by `batch`,
`source_file` and their id, and an outcome also by the hash of its `content`.
"""

from ledger_pipelines.engine import literal
from ledger_pipelines.ingest.check.candidates import record_columns
from ledger_pipelines.ingest.check.deduplication import (
    DECISION_HASH,
    JUDGE_KEY,
    OUTCOME_HASH,
    select_current,
)
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.store.ledger.free_text import COMPARABLE_EXTRA

_DECISION = "file, batch, source_file, id"
_OUTCOME = f"file, batch, source_file, decision_id, {OUTCOME_HASH} as content"
# Their record of a decision holds all its scores, so one that is absent was taken back.
_WHOLE_RECORDS = ("inspect", "lm_eval", "mlflow")
_VERDICT = "(correct, void, verifier, judge_version)"


def create_tables(run: Run) -> None:
    """Create the tables to be filled, and `own_rows`, which says where each file's rows are."""
    own = (
        (reading.number, *place)
        for reading in run.readings
        if reading.file.before
        for place in reading.file.before.held_as().items()
    )
    run.create_table("own_rows", own, file="integer", batch="varchar", source_file="varchar")
    run.fetch(
        """create temp table copied_rows (seq bigint, file integer, id varchar);
        create temp table stale_decisions as select *, null::varchar as id from own_rows limit 0;
        create temp table stale_outcomes as
        select *, null::varchar as decision_id, null::ubigint as content from own_rows limit 0"""
    )


def find_stale(run: Run, has_graded: bool) -> None:
    """Fill the tables, and date the rows that replace undated ones as those were dated."""
    by_file: dict[int, list[Reading]] = {}
    for reading in run.readings:
        if reading.file.before and reading.file.before.batches:
            by_file.setdefault(id(reading.file), []).append(reading)
    for of_file in by_file.values():
        first = of_file[0]
        assert first.file.before
        is_tool = first.recipe.is_tool
        if any(reading.refusal for reading in of_file) or (is_tool and not first.file.is_remapped):
            continue
        for table in ("decisions", "outcomes"):
            run.fetch(
                f"""create or replace temp view old_{table} as
                from ({run.select_stored(table, first.file.before.batches)})
                join (from own_rows where file = {first.number}) using (batch, source_file)"""
            )
        mine = f"file in {[reading.number for reading in of_file]}"
        if _replace_reading(run, of_file, mine, has_graded) or is_tool:
            continue
        if first.copy_of:
            _replace_copied(run, mine)
        if first.file.grew and first.file.before.open_batch:
            _replace_cut_line(run, first.file.before.open_batch, mine, first.graded, len(of_file))
    _replace_revised(run, has_graded)
    _date_edits(run)


def _replace_revised(run: Run, has_graded: bool) -> None:
    """Take out each stored verdict whose record a changed file still holds, but without it."""
    changed = [r for r in run.readings if not (r.refusal or r.file.unchanged)]
    if edited := [r for r in changed if r.file.before and not may_hold_edits(r)]:
        held = {batch for r in edited if r.file.before for batch in r.file.before.batches}
        stored = select_current(run, "outcomes", run.select_stored("outcomes", held))
        record = f"hash(decision_id, resolved_at, {JUDGE_KEY})"
        new = f"select file, {record} as record, correct, void from new_outcomes"
        if has_graded:
            new += f""" union all select file, {record}, correct, void
                from (select *, id as decision_id from graded_rows) where resolved_at is not null"""
        run.fetch(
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
        stored = select_current(run, "outcomes")
        # The file that it was stored from may be gone. An edit leaves the earlier verdict its days.
        run.fetch(
            f"""insert into stale_outcomes select {_OUTCOME} from (
                select old.*, coalesce(own.file, {files[0]}) as file
                from ({stored}) as old left join own_rows as own using (batch, source_file)
                anti join new_outcomes as new on new.decision_id = old.decision_id
                    and new.id is not distinct from old.id
                    and new.known_at > old.known_at - interval 1 millisecond
                where (old.source = {literal(source)} or own.file in {files})
                    and old.decision_id in (select id from new_decisions where file in {files})
            ) where file not in {[-1, *(r.number for r in run.readings if r.refusal)]}"""
        )


def _replace_reading(run: Run, readings: list[Reading], mine: str, has_graded: bool) -> bool:
    """Replace all the rows that follow their file if any now differs, and say whether so.

    New rows, and verdicts that are filled in, only add to the earlier reading.
    """
    graded = has_graded and any(reading.graded for reading in readings)
    if not (graded or readings[0].file.is_remapped):
        return False
    new = f"from new_decisions where {mine}"
    old, old_outcomes = _rows_that_follow_file(readings, mine)
    row = f"id, {DECISION_HASH}, {COMPARABLE_EXTRA}"
    verdict = f"resolved_at, {JUDGE_KEY}, void, correct"
    verdicts = f"select decision_id, {verdict} from new_outcomes where {mine}"
    if graded:
        verdicts += f" union all select id, {verdict} from graded_rows where {mine}"
    [(changed,)] = run.fetch(
        f"""select (exists ({new}) or exists ({verdicts}) or exists (from copied_rows where {mine}))
            and (exists (select {row} {old} except select {row} {new})
                or exists (select decision_id, {verdict} {old_outcomes} except ({verdicts})))"""
    )
    if changed:
        run.fetch(
            f"""insert into stale_decisions select {_DECISION} {old};
            insert into stale_outcomes select {_OUTCOME} {old_outcomes}"""
        )
    if changed and graded:
        if not readings[0].file.is_as_before:
            readings[0].overwritten = bool(run.fetch(f"{old} and undated limit 1"))
        run.fetch(
            f"""update graded_rows
            set decided_at = least(decided_at, (select min(decided_at) from ({old}) where undated))
            where {mine} and undated and id not in (select id {old});
            update graded_rows set decided_at = least(graded_rows.decided_at, was.decided_at)
            from ({old}) as was
            where graded_rows.{mine} and graded_rows.undated and was.id = graded_rows.id"""
        )
    return bool(changed)


def _rows_that_follow_file(readings: list[Reading], mine: str) -> tuple[str, str]:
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


def _replace_copied(run: Run, mine: str) -> None:
    """Take out the rows that a copy had to itself until its original gained them too."""
    copied = f"(select id from copied_rows where {mine})"
    run.fetch(
        f"""insert into stale_decisions select {_DECISION} from old_decisions where id in {copied};
        insert into stale_outcomes select {_OUTCOME} from old_outcomes
        where decision_id in {copied}"""
    )


def _replace_cut_line(run: Run, batch: str, mine: str, graded: bool, most: int) -> None:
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
    run.fetch(f"insert into stale_decisions select {_DECISION} {cut}")
    if graded:
        verdicts = f"(select *, id as decision_id from graded_rows where {mine})"
        cut = missing("outcomes", f"decision_id, correct, void, resolved_at, {JUDGE_KEY}", verdicts)
    else:
        cut = missing("outcomes", f"{OUTCOME_HASH}, extra", f"new_outcomes where {mine}")
    run.fetch(
        f"""insert into stale_outcomes select {_OUTCOME} {cut};
        insert into stale_outcomes select {_OUTCOME} from old_outcomes
        semi join stale_decisions on stale_decisions.id = decision_id"""
    )


def may_hold_edits(reading: Reading) -> bool:
    """Say whether a file comes from a tool in which a score keeps its id when it is edited."""
    return reading.recipe.is_tool and reading.recipe.source.kind not in ("sqlite", "otlp")


def _date_edits(run: Run) -> None:
    """Redefine `new_outcomes`, so that each score the ledger has is an edit or else a repeat.

    It is an edit if a new or changed file ends on another verdict than the ledger's latest, and is
    then dated a microsecond after that one. Any other takes the stored values. The ledger says what
    came before, since the earlier export may be gone.
    """
    if not (files := [reading.number for reading in run.readings if may_hold_edits(reading)]):
        return
    changed = [-1, *(reading.number for reading in run.readings if not reading.file.unchanged)]
    columns = record_columns("outcomes")
    later = "old.known_at + interval 1 microsecond"
    edited = {name: f'new."{name}"' for name in columns} | {"known_at": later, "resolved_at": later}
    values = ", ".join(f'if(is_edit, {new}, old."{n}") as "{n}"' for n, new in edited.items())
    run.fetch(
        f"""alter view new_outcomes rename to logged_outcomes;

        create temp table known_scores as
        with new as (
            select *, {_VERDICT} as verdict, file in {changed} as is_fresh
            from logged_outcomes where file in {files} and id is not null
        ),
        old as (
            select *, {_VERDICT} as verdict from ({select_current(run, "outcomes")})
            where id in (select id from new)
            qualify 1 = row_number() over (
                partition by id, decision_id, date_trunc('second', known_at) order by known_at desc
            )
        )
        select new.part, new.seq, new.file,
            is_fresh and new.verdict is distinct from old.verdict and 1 = row_number() over (
                partition by new.id, new.decision_id, old.known_at
                order by is_fresh desc, new.known_at desc, seq desc
            ) as is_edit,
            {values}
        from new join old on new.id = old.id and new.decision_id = old.decision_id
            and abs(epoch_us(new.known_at) - epoch_us(old.known_at)) < 1000;

        create temp view new_outcomes as
        from logged_outcomes anti join known_scores using (seq) union all by name
        select * exclude (is_edit), hash(decision_id, known_at) as key from known_scores"""
    )
