"""Decides which candidate rows are new, repeats, or in conflict with a row that stands.

It leaves the views `kept_decisions` and `kept_outcomes`, and the table `passed_over`. Each check
starts with a narrow scan for hashes that occur twice; only those rows are then compared.
"""

from collections.abc import Sequence
from datetime import date

import duckdb

from ledger_pipelines.engine import parquet_scan
from ledger_pipelines.ingest.check.candidates import record_columns
from ledger_pipelines.schema import select_all
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger.manifest import LedgerManifest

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


def standing(sql: duckdb.DuckDBPyConnection, lake: Lake, table: str, names: Sequence[str]) -> str:
    """Return a SELECT of the rows in these files that this run does not replace."""
    stored = select_all(table, lake.root, names)
    if not sql.execute(f"from stale_{table} limit 1").fetchall():
        return stored
    return f"select * from ({stored}) as stored {stale_join(table, 'anti')}"


class Deduplication:
    """Compares the views `new_decisions` and `new_outcomes` with themselves and the ledger."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, lake: Lake, manifest: LedgerManifest
    ) -> None:
        self._sql = connection
        self._lake = lake
        self._root = lake.root
        self._stored_decisions = manifest.files_of("decisions")
        self._stored_outcomes = standing(
            connection, lake, "outcomes", manifest.files_of("outcomes")
        )

    def run(self, day: date, has_graded: bool) -> None:
        """Sort every candidate into the kept views or into `passed_over`."""
        self._sql.execute(
            """create temp table passed_over (
                seq bigint, file integer, is_decision boolean, was_stored boolean, conflict varchar
            );
            insert into passed_over select seq, file, true, true, null from copied_rows;
            create temp table clashes (file integer, id varchar, is_stranger boolean);
            create temp table filled_in (file integer);
            create temp table spare_outcomes (seq bigint)"""
        )
        repeats = self._compare_decisions()
        kept = "anti join (from passed_over where is_decision) using (seq)" if repeats else ""
        self._sql.execute(f"create temp view kept_decisions as from new_decisions {kept}")
        outcomes = "select *, false as graded from new_outcomes"
        if has_graded:
            self._take_graded_outcomes(day)
            outcomes += f""" union all by name
                select *, true as graded, {_OUTCOME_KEY} as key from graded_outcomes"""
        self._sql.execute(f"create temp view all_outcomes as {outcomes}")
        kept = "anti join spare_outcomes using (seq)" if self._compare_outcomes() else ""
        self._sql.execute(f"create temp view kept_outcomes as from all_outcomes {kept}")
        if has_graded:
            self._sql.execute(
                """insert into filled_in select file from kept_outcomes
                semi join (from passed_over where is_decision) using (seq)"""
            )

    def repeated_decisions(self) -> dict[int, tuple[int, int]]:
        """Return, by file, how many known ids came with the same content and with other."""
        counts = self._sql.execute(
            """select file, count(*) - count(conflict), count(conflict)
            from passed_over where is_decision group by file"""
        ).fetchall()
        return {file: (same, other) for file, same, other in counts}

    def clashes(self) -> dict[int, tuple[list[str], int]]:
        """Return, by file, the ids that stand for other content in another file.

        Beside them is the count of those with another agent or time, which no edit explains.
        """
        found = self._sql.execute(
            """select file, list(distinct id order by id), count(distinct id) filter (is_stranger)
            from clashes group by file"""
        ).fetchall()
        return {file: (ids, strangers) for file, ids, strangers in found}

    def _count(self, sql: str) -> int:
        """Return the one number that a statement gives."""
        return int(self._sql.execute(sql).fetchall()[0][0])

    def _may_repeat(self, select: str) -> bool:
        """Say whether a hash that `select` gives occurs twice, or they are too many to tell."""
        import numpy as np

        pieces, count = [np.empty(0, np.uint64)], 0
        for rows in self._sql.sql(select).to_arrow_reader(2**17):
            pieces.append(np.from_dlpack(rows.column(0)).view(np.uint64))
            if (count := count + len(rows)) > _MOST_HASHES_HELD:
                return True
        hashes = np.concatenate(pieces)
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())

    def _find_repeated_ids(self) -> list[str] | None:
        """Fill `repeated_ids`. Return the stored files that hold any, or None if no id repeats."""
        names, new = self._stored_decisions, "select key from new_decisions"
        repeats = []
        if self._may_repeat(new):
            repeats.append(f"select key, null from ({new}) group by key having count(*) > 1")
        if names:
            stored = parquet_scan(self._root / name for name in names)
            repeats.append(f"select hash(id), file_index from {stored} where hash(id) in ({new})")
        create = "create temp table repeated_ids (key, stored_in) as "
        if not repeats or not self._count(create + " union all ".join(repeats)):
            return None
        holding = self._sql.execute("select distinct stored_in from repeated_ids").fetchall()
        return [names[index] for (index,) in holding if index is not None]

    def _compare_decisions(self) -> bool:
        """Pass over each decision whose id came before, and say whether any may have."""
        if (names := self._find_repeated_ids()) is None:
            return False
        content = ", ".join(f"{sql} as {name}" for name, sql in _DECISION_CONTENT.items())
        rivals = f"""(
            select seq, file, id, logged_id, signals, evidence_sources, {content},
                null::varchar as batch, null::varchar as source_file
            from new_decisions
            union all select -1, -1, id, logged_id, signals, evidence_sources, {content},
                batch, source_file
            from ({standing(self._sql, self._lake, "decisions", names)})
        )"""
        self._sql.execute(
            f"""create temp table versions as
            select seq, file, id,
                hash(signals, evidence_sources, {", ".join(_DECISION_CONTENT)}) as content
            from {rivals} where hash(id) in (select key from repeated_ids);

            create temp table repeats as
            select seq, file, id, first[2] as first_seq, content != first[3] as differs
            from versions
            join (select id, min((file, seq, content)) as first from versions group by id)
                using (id)
            where seq != first[2];

            drop table versions;
            insert into passed_over
            select seq, file, true, first_seq < 0, null from repeats where not differs"""
        )
        if self._count("select count(*) from repeats where differs"):
            self._name_conflicts(rivals)
        return True

    def _name_conflicts(self, rivals: str) -> None:
        """Pass over the repeats whose text differs, naming a field if their meaning does too.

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
        self._sql.execute(
            f"""{_MACROS}
            insert into passed_over
            with disputed as materialized (
                from {rivals} where id in (select id from repeats where differs)
            )
            select again.seq, again.file, true, first.seq < 0,
                'id ' || shown(coalesce(again.logged_id, again.id))
                    || ' was seen before with another '
                    || case {" ".join(differences)} end || '; the first stands'
            from repeats
            join disputed as again on again.seq = repeats.seq
            join disputed as first on first.id = repeats.id and first.seq = repeats.first_seq
            where differs;

            insert into clashes
            with disputed as materialized (
                from {rivals} where id in (select id from repeats where differs)
            )
            select again.file, again.id, (again.agent_id, again.decided_at)
                is distinct from (first.agent_id, first.decided_at)
            from repeats
            join disputed as again on again.seq = repeats.seq
            join disputed as first on first.id = repeats.id and first.seq = repeats.first_seq
            anti join own_rows as own on own.file = again.file
                and own.batch = first.batch and own.source_file = first.source_file
            where first.file != again.file
                and again.seq in (select seq from passed_over where conflict is not null)"""
        )

    def _take_graded_outcomes(self, day: date) -> None:
        """Fill `graded_outcomes` with the new verdicts of graded rows.

        A verdict with no time of its own is new when it differs from the last such one.

        It is known from its decision's time if it came with it, and else from this ingest.
        """
        self._sql.execute(
            f"""create temp table graded_verdicts as
            select seq, file, id as decision_id, decided_at, correct, void, resolved_at, notes,
                {_JUDGE}, coalesce(was_stored, false) as came_later,
                resolved_at is null and (void, correct)
                    is distinct from first_value((void, correct)) over alike as contradicts,
                row_number() over alike > 1 as repeats
            from graded_rows left join (from passed_over where is_decision) using (seq, file)
            where void is not null and conflict is null
            window alike as (partition by id, resolved_at, {_JUDGE} order by seq);

            update passed_over
            set conflict = 'the same row stands above with another verdict; the first stands'
            where seq in (select seq from graded_verdicts where contradicts);

            create temp table graded_outcomes as
            with standing as (
                select decision_id, {JUDGE_KEY} as judge, max(known_at) as known_at,
                    arg_max((void, correct), known_at) as verdict
                from ({self._stored_outcomes})
                where resolved_at is null
                    and decision_id in (select decision_id from graded_verdicts)
                group by all
            )
            select new.* exclude (decided_at, came_later, contradicts, repeats),
                coalesce(resolved_at, greatest(
                    decided_at,
                    if(came_later, timestamptz '{day} 00:00:00+00', null),
                    standing.known_at + interval 1 microsecond
                )) as known_at
            from graded_verdicts as new
            left join standing on standing.decision_id = new.decision_id and judge = {JUDGE_KEY}
            where resolved_at is not null
                or (not repeats and verdict is distinct from (void, correct))"""
        )

    def _compare_outcomes(self) -> bool:
        """Pass over each outcome that equals an earlier one, and say whether any may."""
        [(earliest, latest)] = self._sql.execute(
            "select epoch_us(min(known_at)), epoch_us(max(known_at)) from all_outcomes"
        ).fetchall()
        if earliest is None:
            return False
        # Equal outcomes have equal times, so the files of other nights are skipped.
        stored = f"""(select *, {_OUTCOME_KEY} as key from ({self._stored_outcomes})
            where known_at between make_timestamptz({earliest}) and make_timestamptz({latest}))"""
        keys = f"select key from all_outcomes union all select key from {stored}"
        if not self._may_repeat(keys) or not self._count(
            f"""create temp table repeated_outcomes as
            select key from ({keys}) group by key having count(*) > 1"""
        ):
            return False
        version = f"key, hash({_OUTCOME_CONTENT}) as content"
        wanted = "where key in (select key from repeated_outcomes)"
        self._sql.execute(
            f"""create temp table spare as
            with versions as materialized (
                select seq, file, graded, {version} from all_outcomes {wanted}
                union all select -1, null, null, {version} from {stored} {wanted}
            )
            select seq, file, graded from versions
            join (select key, content, min(seq) as first from versions group by all)
                using (key, content)
            where seq > first;
            insert into spare_outcomes select seq from spare;
            insert into passed_over
            select seq, file, false, null, null from spare where not graded"""
        )
        return True
