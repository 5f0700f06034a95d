"""Decides which candidate rows are new, repeats, or in conflict with a row that stands.

It leaves the views `kept_decisions` and `kept_outcomes`, and the table `skipped_rows`. Each check
starts with a narrow scan for hashes that occur twice; only those rows are then compared.
"""

from ledger_pipelines.engine import parquet_scan
from ledger_pipelines.ingest.check.candidates import record_columns
from ledger_pipelines.ingest.find.state import Run
from ledger_pipelines.schema import select_all

# A larger run seeks its repeats in DuckDB alone, which can spill to disk.
_MOST_HASHES_HELD = 2**24

#: What makes two decisions the same. Unknown columns do not count: exports add their own.
_DECISION_CONTENT = {
    "agent_id": "agent_id",
    "task_type": "task_type",
    "claimed_confidence": "round(claimed_confidence, 4)",
    "decided_at": "if(undated, null, decided_at)",
    "zone": "zone",
    "calibrated_confidence": "round(calibrated_confidence, 6)",
    "review_probability": "round(review_probability, 6)",
    "review_drawn": "review_drawn",
    "profile_version": "profile_version",
    "due_at": "due_at",
    "abstained": "abstained",
    "experience_id": "experience_id",
}
_OUTCOME_CONTENT = ", ".join(name for name in record_columns("outcomes") if name != "extra")
_OUTCOME_KEY = "hash(decision_id, known_at)"
_JUDGE = "verifier, judge_version, reviewer_id, run_id, round_id"
JUDGE_KEY = f"hash({_JUDGE})"
DECISION_HASH = f"hash(signals, evidence_sources, {', '.join(_DECISION_CONTENT.values())})"
OUTCOME_HASH = f"hash({_OUTCOME_CONTENT})"

_MACROS = """
create or replace macro signal_set(x) as list_sort(list_filter(list_transform(
    json_keys(coalesce(x, '{}')), lambda k: k || '=' || round((x ->> json_pointer(k))::double, 6)
), lambda entry: entry is not null));
create or replace macro tag_set(x) as list_sort(list_distinct(coalesce(x, '[]') ->> '$[*]'));
"""


def stale_join(table: str, kind: str) -> str:
    """Return a `semi` or `anti` join of the rows called `stored` with those that are replaced."""
    if table == "decisions":
        return f"{kind} join stale_decisions using (batch, source_file, id)"
    return f"""{kind} join (select batch as b, source_file as f, content from stale_outcomes)
        on b = stored.batch and f = stored.source_file and content = {OUTCOME_HASH}"""


def select_current(run: Run, table: str, stored: str | None = None) -> str:
    """Return a SELECT of the ledger's rows, or of the `stored` ones, that are not replaced."""
    stored = stored or run.select_stored(table)
    if not run.fetch(f"from stale_{table} limit 1"):
        return stored
    return f"select * from ({stored}) as stored {stale_join(table, 'anti')}"


def deduplicate(run: Run, has_graded: bool) -> None:
    """Sort each row of `new_decisions` and `new_outcomes` into a kept view or `skipped_rows`."""
    run.fetch(
        """create temp table skipped_rows (
            seq bigint, file integer, is_decision boolean, was_stored boolean, conflict varchar,
            -- Its id stands for other content in another file, perhaps of another agent or time.
            disputed_id varchar, is_unrelated boolean,
            -- A known graded row brings a new verdict.
            is_filled_in boolean
        );
        insert into skipped_rows by name
        select seq, file, true as is_decision, true as was_stored from copied_rows"""
    )
    repeats = _compare_decisions(run)
    kept = "anti join (from skipped_rows where is_decision) using (seq)" if repeats else ""
    run.fetch(f"create temp view kept_decisions as from new_decisions {kept}")
    outcomes = "select *, false as graded from new_outcomes"
    if has_graded:
        _take_graded_outcomes(run)
        outcomes += f""" union all by name
            select *, true as graded, {_OUTCOME_KEY} as key from graded_outcomes"""
    run.fetch(f"create temp view all_outcomes as {outcomes}")
    kept = "anti join duplicate_outcomes using (seq)" if _compare_outcomes(run) else ""
    run.fetch(f"create temp view kept_outcomes as from all_outcomes {kept}")
    if has_graded:
        run.fetch(
            """update skipped_rows set is_filled_in = true
            where is_decision and seq in (select seq from kept_outcomes)"""
        )


def _may_repeat(run: Run, select: str) -> bool:
    """Say whether a hash that `select` gives occurs twice, or they are too many to tell."""
    import numpy as np

    pieces, count = [np.empty(0, np.uint64)], 0
    for rows in run.connection.sql(select).to_arrow_reader(2**17):
        pieces.append(np.from_dlpack(rows.column(0)).view(np.uint64))
        if (count := count + len(rows)) > _MOST_HASHES_HELD:
            return True
    hashes = np.concatenate(pieces)
    hashes.sort()
    return bool((hashes[1:] == hashes[:-1]).any())


def _find_repeated_ids(run: Run) -> list[str] | None:
    """Fill `repeated_ids`. Return the stored files that hold any, or None if no id repeats."""
    names, new = run.manifest.files_of("decisions"), "select key from new_decisions"
    repeats = []
    if _may_repeat(run, new):
        repeats.append(f"select key, null from ({new}) group by key having count(*) > 1")
    if names:
        stored = parquet_scan(run.lake.root / name for name in names)
        repeats.append(f"select hash(id), file_index from {stored} where hash(id) in ({new})")
    if not repeats:
        return None
    holding = run.fetch(
        f"""create temp table repeated_ids (key, stored_in) as {" union all ".join(repeats)};
        select distinct stored_in from repeated_ids"""
    )
    return [names[index] for (index,) in holding if index is not None] if holding else None


def _compare_decisions(run: Run) -> bool:
    """Skip each decision whose id came before, and say whether any may have."""
    if (names := _find_repeated_ids(run)) is None:
        return False
    content = ", ".join(f"{sql} as {name}" for name, sql in _DECISION_CONTENT.items())
    rows = f"""(
        select seq, file, id, logged_id, signals, evidence_sources, {content},
            null::varchar as batch, null::varchar as source_file
        from new_decisions
        union all select -1, -1, id, logged_id, signals, evidence_sources, {content},
            batch, source_file
        from ({select_current(run, "decisions", select_all("decisions", run.lake.root, names))})
    )"""
    run.fetch(
        f"""create temp table versions as
        select seq, file, id,
            hash(signals, evidence_sources, {", ".join(_DECISION_CONTENT)}) as content
        from {rows} where hash(id) in (select key from repeated_ids);

        create temp table repeats as
        select seq, file, id, first[2] as first_seq, content != first[3] as differs
        from versions
        join (select id, min((file, seq, content)) as first from versions group by id)
            using (id)
        where seq != first[2];

        drop table versions;
        insert into skipped_rows (seq, file, is_decision, was_stored)
        select seq, file, true, first_seq < 0 from repeats where not differs"""
    )
    if run.fetch("from repeats where differs limit 1"):
        _name_conflicts(run, rows)
    return True


def _name_conflicts(run: Run, rows: str) -> None:
    """Skip the repeats whose text differs, naming a field if their meaning does too.

    JSON can be written in many ways.
    """
    differences = [
        f"when again.{name} is distinct from first.{name} then '{name}'"
        for name in _DECISION_CONTENT
    ] + [
        f"""when case when again.{name} is distinct from first.{name}
            then {as_set}(again.{name}) != {as_set}(first.{name}) end then '{name}'"""
        for name, as_set in (("signals", "signal_set"), ("evidence_sources", "tag_set"))
    ]
    run.fetch(
        f"""{_MACROS}
        insert into skipped_rows by name
        with disputed as materialized (
            from {rows} where id in (select id from repeats where differs)
        )
        select again.seq, again.file, true as is_decision, first.seq < 0 as was_stored,
            'id ' || shown(coalesce(again.logged_id, again.id)) || ' was seen before with another '
                || case {" ".join(differences)} end || '; the first stands' as conflict,
            if(conflict is not null and first.file != again.file and own.file is null,
                again.id, null) as disputed_id,
            (again.agent_id, again.decided_at)
                is distinct from (first.agent_id, first.decided_at) as is_unrelated
        from repeats
        join disputed as again on again.seq = repeats.seq
        join disputed as first on first.id = repeats.id and first.seq = repeats.first_seq
        left join own_rows as own on own.file = again.file
            and own.batch = first.batch and own.source_file = first.source_file
        where differs"""
    )


def _take_graded_outcomes(run: Run) -> None:
    """Fill `graded_outcomes` with the new verdicts of graded rows.

    A verdict with no time of its own is new when it differs from the last such one.

    It is known from its decision's time if it came with it, and else from this ingest.
    """
    run.fetch(
        f"""create temp table graded_verdicts as
        select seq, file, id as decision_id, decided_at, correct, void, resolved_at, notes,
            {_JUDGE}, coalesce(was_stored, false) as came_later,
            resolved_at is null and (void, correct)
                is distinct from first_value((void, correct)) over alike as contradicts,
            row_number() over alike > 1 as repeats
        from graded_rows left join (from skipped_rows where is_decision) using (seq, file)
        where void is not null and conflict is null
        window alike as (partition by id, resolved_at, {_JUDGE} order by seq);

        update skipped_rows
        set conflict = 'the same row stands above with another verdict; the first stands'
        where seq in (select seq from graded_verdicts where contradicts);

        create temp table graded_outcomes as
        with standing as (
            select decision_id, {JUDGE_KEY} as judge, max(known_at) as known_at,
                arg_max((void, correct), known_at) as verdict
            from ({select_current(run, "outcomes")})
            where resolved_at is null
                and decision_id in (select decision_id from graded_verdicts)
            group by all
        )
        select new.* exclude (decided_at, came_later, contradicts, repeats),
            coalesce(resolved_at, greatest(
                decided_at,
                if(came_later, timestamptz '{run.day} 00:00:00+00', null),
                standing.known_at + interval 1 microsecond
            )) as known_at
        from graded_verdicts as new
        left join standing on standing.decision_id = new.decision_id and judge = {JUDGE_KEY}
        where resolved_at is not null
            or (not repeats and verdict is distinct from (void, correct))"""
    )


def _compare_outcomes(run: Run) -> bool:
    """Skip each outcome that equals an earlier one, and say whether any may."""
    [(earliest, latest)] = run.fetch(
        "select epoch_us(min(known_at)), epoch_us(max(known_at)) from all_outcomes"
    )
    if earliest is None:
        return False
    # Equal outcomes have equal times, so the files of other nights are skipped.
    stored = f"""(select *, {_OUTCOME_KEY} as key from ({select_current(run, "outcomes")})
        where known_at between make_timestamptz({earliest}) and make_timestamptz({latest}))"""
    keys = f"select key from all_outcomes union all select key from {stored}"
    if not _may_repeat(run, keys):
        return False
    version = f"key, {OUTCOME_HASH} as content"
    wanted = "where key in (from repeated)"
    run.fetch(
        f"""create temp table duplicate_outcomes as
        with repeated as materialized (select key from ({keys}) group by key having count(*) > 1),
        versions as materialized (
            select seq, file, graded, {version} from all_outcomes {wanted}
            union all select -1, null, null, {version} from {stored} {wanted}
        )
        select seq, file, graded from versions
        join (select key, content, min(seq) as first from versions group by all)
            using (key, content)
        where seq > first;
        insert into skipped_rows (seq, file, is_decision)
        select seq, file, false from duplicate_outcomes where not graded"""
    )
    return True
