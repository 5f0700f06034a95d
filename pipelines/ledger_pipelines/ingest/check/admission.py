"""Refuses the files whose groups, ids or lack of rows show a mistake, and names the graded ones."""

import itertools
from collections.abc import Sequence
from pathlib import PurePosixPath

from ledger_pipelines.engine import literal
from ledger_pipelines.ingest.find.state import Run
from ledger_pipelines.ingest.read.formats.json_text import INCOMPLETE_LINE
from ledger_pipelines.ingest.read.staging import Part

# A database that was read before may have had this many rows edited, and still be the same one.
_EDITS = 10
_JUDGE = ("resolved_at", "verifier", "judge_version", "reviewer_id", "run_id", "round_id")
_GROUP = "id, agent_id, task_type"
_COLUMNS_TRIED = 8
_MOST_KEYS = 3


def refuse_too_many_groups(run: Run, parts: Sequence[Part]) -> None:
    """Refuse each file that has more groups than `ingest.max_groups`."""
    for part in parts:
        for number, tally in part.tallies.items():
            if tally.groups > (limit := run.config.ingest.max_groups):
                run.readings[number].refuse(
                    f"it has {tally.groups:,} groups, over the limit of {limit:,}. Check that "
                    "agent_id and task_type are not read from an id, or raise ingest.max_groups."
                )


def refuse_other_systems(run: Run, parts: Sequence[Part]) -> bool:
    """Refuse each file whose ids are another system's, and say whether there was one.

    Its outcomes would grade the wrong decisions. An export that merely overlaps another has mostly
    the same rows, and a few edited ones at most.
    """
    rows = {number: tally.rows for part in parts for number, tally in part.tallies.items()}
    databases, logs = [], []
    for number, same, other, ids, unrelated in run.fetch(
        """select file, count(*) - count(conflict), count(conflict),
            list_sort(list_distinct(list(disputed_id))),
            count(distinct disputed_id) filter (is_unrelated)
        from skipped_rows where is_decision group by file"""
    ):
        reading = run.readings[number]
        known = reading.file.before and reading.file.before.stored
        if reading.recipe.source.kind == "sqlite" and other > same + (_EDITS if known else 0):
            databases.append((reading, other))
        many = len(ids) > max(same, 1) and (unrelated > 1 or 2 * len(ids) > rows[number])
        if many and not reading.recipe.is_tool:
            logs.append((reading, ids))
    for reading, other in databases:
        reading.refuse(
            f"{other:,} of its decision ids already stand for other decisions, so it seems "
            "to be another ledger that counts alike. Give its [[sources]] entry an `id_prefix`."
        )
    # Without a refused database, the logs may have nothing left to clash with.
    for reading, ids in [] if databases else logs:
        reading.disputed = tuple(ids)
        reading.refuse(
            f"{len(ids):,} of its ids already stand for other decisions, so it seems to come "
            "from another system that counts alike. Give its [[sources]] entry an "
            "`id_prefix`, and the entry of its outcomes the same one. Until then, verdicts on "
            "those ids count for neither system."
        )
    return bool(databases or logs)


def assign_origins(run: Run, parts: Sequence[Part]) -> tuple[str, ...]:
    """Give each graded file the name that its rows are known by, and return the new names."""
    used = set(run.manifest.origins)
    given: dict[int, str] = {}
    for reading in (run.readings[n] for part in parts if part.graded for n in part.tallies):
        reading.graded = True
        before = reading.file.before
        # A file that gains a `correct` column keeps the ids that it was stored under.
        if before and (before.origin or (before.stored and before.kind == "decisions")):
            reading.origin = before.origin
        elif not reading.refusal:
            name = PurePosixPath(reading.name).name
            names = (f"{name}#{nth}" if nth > 1 else name for nth in itertools.count(1))
            free = next(each for each in names if each not in used)
            reading.origin = given.setdefault(id(reading.file), free)
            used.add(reading.origin)
    return tuple(given.values())


def refuse_unusable(run: Run) -> None:
    """Refuse each file that gave no usable row.

    A row in conflict is sound in itself, and a feed's newest file may not be written yet.
    """
    for reading in run.readings:
        if reading.refusal or reading.usable or reading.conflicts:
            continue
        named, first = reading.file.log.named, reading.first_problem
        if first and (named or reading.quarantined > 1 or first.reason != INCOMPLETE_LINE):
            reading.refuse(
                f"it has no usable row ({reading.quarantined:,} quarantined). The first is "
                f"{first}. Correct the rows or the mapping, and run again."
            )
        elif named and reading.recipe.source.kind != "outcomes":
            reading.refuse("it has no rows. Check the export that wrote it.")


def refuse_repeated_ids(run: Run, parts: Sequence[Part]) -> None:
    """Refuse each graded file in which an `id` stands for several rows, as with epochs or seeds.

    One row that stands twice is left to the quarantine, and each reviewer may have a row.
    """
    for part in parts:
        if not part.graded or "id" not in part.columns:
            continue
        judge = ", ".join(["id", *(name for name in _JUDGE if name in part.columns)])
        # A dated export may repeat a row with columns of its own, such as the time of export.
        extra = "if(undated, extra, null)" if "extra" in part.columns else "null"
        when = "decided_at" if "decided_at" in part.columns else "null"
        for number, count in run.fetch(
            f"""select file, count(*) from (
                select file from {part.scan} where id is not null
                    and hash(file, {_GROUP}) in (
                        select hash(file, {_GROUP}) from {part.scan}
                        group by all having count(*) > 1)
                group by file, {_GROUP}
                having count(distinct hash(claim, {when})) > 1
                    or count(distinct hash({judge}, correct, {extra}))
                        > count(distinct hash({judge}))
            ) group by file having count(*) > 1"""
        ):
            reading = run.readings[number]
            mine = f"(from {part.scan} where file = {number} and id is not null)"
            reading.hint["key"] = _distinguishing_columns(run, mine, part.columns) or ["COLUMN"]
            reading.causes.append(f"{count:,} of its ids stand for several rows that differ.")


def _distinguishing_columns(run: Run, rows: str, columns: Sequence[str]) -> list[str]:
    """Return the fewest columns, with the fewest values, that tell all the rows apart."""
    values = {name: name for name in ("run_id", "round_id") if name in columns}
    if "extra" in columns:
        for (name,) in run.fetch(
            f"""select name from (select unnest(json_keys(extra)) as name, extra from {rows})
            group by name order by count(distinct extra ->> json_pointer(name)) = 1,
                count(distinct extra ->> json_pointer(name)), name limit {_COLUMNS_TRIED}"""
        ):
            values[name] = f"extra ->> json_pointer({literal(name)})"
    tried = [keys for n in range(_MOST_KEYS) for keys in itertools.combinations(values, n + 1)]
    counts = (f"count(distinct hash({_GROUP}, {', '.join(values[k] for k in t)}))" for t in tried)
    [(total, *distinct)] = run.fetch(f"select {', '.join(['count(*)', *counts])} from {rows}")
    return next((list(keys) for keys, n in zip(tried, distinct, strict=True) if n == total), [])
