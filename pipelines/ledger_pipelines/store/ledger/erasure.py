"""Drafts the ledger's files, withdrawn ones too, without the free text of some decisions."""

import difflib
import json
import re
from collections.abc import Iterable
from pathlib import Path

import duckdb
import polars as pl
from msgspec.structs import replace

from ledger_pipelines.clock import now
from ledger_pipelines.config import Config
from ledger_pipelines.engine import literal, parquet_scan
from ledger_pipelines.errors import UsageError
from ledger_pipelines.schema import COLUMNS, ERASED_TOKEN, select_all
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger import free_text
from ledger_pipelines.store.ledger.erased import Erased, Remnant, load_erased
from ledger_pipelines.store.ledger.free_text import Cell, Replacements, cells_of, spellings
from ledger_pipelines.store.ledger.manifest import load_manifest
from ledger_pipelines.store.ledger.revision import Revision


class LedgerErasure:
    """The drafts for one erasure, and their counts. Nothing in the lake is changed here."""

    def __init__(
        self, lake: Lake, config: Config, sql: duckdb.DuckDBPyConnection, scratch: Path
    ) -> None:
        self._lake, self._config, self._sql = lake, config, sql
        self._before = load_manifest(lake)
        self.revision = Revision(lake, self._before, scratch)
        self.erased = load_erased(lake, self._before) or Erased()
        #: What loses text.
        self.decisions: set[str] = set()
        self.outcomes = self.lines = 0
        #: The texts that only these decisions and lines had, for the files that were built on them.
        self.replacements = Replacements({})
        self._stand_ins: dict[str, str] = {}
        self._spared: set[str] = set()
        self._files: dict[str, list[str]] = {}
        for table in COLUMNS:
            withdrawn = sorted(lake.root.glob(f"withdrawn/*/{table}-*.parquet"))
            names = (path.relative_to(lake.root).as_posix() for path in withdrawn)
            self._files[table] = [*self._before.files_of(table), *names]
            rows = select_all(table, lake.root, self._files[table])
            sql.execute(f"create temp view {table} as {rows}")

    def draft(self, field: str, value: str) -> None:
        """Draft every file that changes when the decisions with this value are erased."""
        # An id is kept, so it is not itself sought.
        self._stand_ins = {} if field == "id" else {value: free_text.new_token()}
        secret = Replacements(self._stand_ins)
        found = self._select(field, value)
        without_stable_id = self._strip_decisions(field, value, secret)
        self._strip_outcomes()
        has_no_id = self._blank_lines(secret)
        if not (found or self.lines):
            self._require_known(field, value)
        self.replacements = Replacements(self._stand_ins, self._spared)
        logs = self._before.logs
        has_no_id |= any(log.refused and secret.are_in(log.problem or "") for log in logs)
        until = int(now().timestamp() * 1e6)
        until = max([until, *(self.erased.decisions[name].at or 0 for name in self.decisions)])
        for text in spellings(value) if has_no_id or value in without_stable_id else ():
            self.erased.remember(field, text, until)
        for extra in without_stable_id - {value}:
            self.erased.remember("", extra, until)
        if found or self.lines or has_no_id:
            self.erased.fields.add(field)
            self.revision.remember(self.erased)
        logs = tuple(
            replace(log, problem=self.replacements.made_in(log.problem)) if log.problem else log
            for log in logs
        )
        self.revision.manifest = replace(self.revision.manifest, logs=logs)

    @property
    def changes_ledger(self) -> bool:
        """Return whether there is anything to commit."""
        return bool(self.revision.added) or self.revision.manifest != self._before

    def _column(self, query: str) -> list[str]:
        return [value for (value,) in self._sql.execute(query).fetchall()]

    def _register(self, table: str, **columns: Iterable[str | None]) -> None:
        """Make a table of these columns of text."""
        lists = {name: list(values) for name, values in columns.items()}
        self._sql.register(table, pl.DataFrame(lists, dict.fromkeys(lists, pl.String)).to_arrow())

    def _select(self, field: str, value: str) -> bool:
        """Fill `chosen` with the ids of these and of earlier erasures. Say whether any matched."""
        wanted = literal(value)
        own = theirs = f"list_contains({free_text.select_field(field)}, {wanted})"
        if field == "id":
            own, theirs = f"{wanted} in (id, logged_id)", f"decision_id = {wanted}"
        found = self._column(
            f"""with named as (select decision_id from outcomes where {theirs})
            select id from decisions where {own} union from named
            union select id from decisions
            where logged_id in (from named except select id from decisions)"""
        )
        self.erased.decisions = dict.fromkeys(found, Remnant()) | self.erased.decisions
        self._register("chosen", id=self.erased.decisions)
        return bool(found)

    def _require_known(self, field: str, value: str) -> None:
        """Raise `UsageError` for an id or a field that the lake has never had."""
        if field == "id":
            [(near,)] = self._sql.execute(
                "select arg_max(id, jaro_winkler_similarity(id, $id)) from decisions", {"id": value}
            ).fetchall()
            raise UsageError(f"The lake has no decision {value!r}.{_near(value, [near or ''])}")
        extras = "(select extra from decisions union all select extra from outcomes)"
        has_it = f"list_count({free_text.select_field(field)}) > 0"
        if field in self.erased.fields or self._column(
            f"select 1 from {extras} where {has_it} limit 1"
        ):
            return
        known = self._column(
            f"""select distinct unnest(json_keys(extra) || json_keys(extra, 'slices'))
            from {extras}"""
        )
        raise UsageError(
            f"No decision or outcome has a field {field!r} to erase by.{_near(field, known)} It "
            "can be id, item_id, a slice, or a column of your logs that is kept in `extra`."
        )

    def _strip_decisions(self, field: str, value: str, secret: Replacements) -> set[str]:
        """Draft the decisions. Return the texts by which to know those whose ids may change."""
        rows = self._sql.execute(
            f"""select id, extra, evidence_sources, logged_id,
                if(undated, null, epoch_us(decided_at)),
                list_contains({free_text.select_field(field)}, {literal(value)})
            from decisions semi join chosen using (id)"""
        ).fetchall()
        cells = {cell for row in rows for cell in cells_of(row[1])}
        tags = {tag for row in rows for tag in json.loads(row[2] or "[]")}
        shared = self._held_by_others({text for _, text in cells} | tags, value)
        self._spared = shared - {value}
        # An item that other decisions have too stays, or its verdicts would count as independent.
        items = {"item_id", *(entry.item for entry in self._config.groups)}
        stand_ins: dict[Cell, str] = {
            (path, text): text
            for path, text in cells
            if ".".join(path) in items and text in shared and not secret.are_in(text)
        }
        stripped = free_text.strip([row[:2] for row in rows], stand_ins, secret.are_in)
        # Tables and profiles name tags, slices, and the values that group decisions.
        named = {t: free_text.new_token() for t in tags | {t for p, t in cells if p[0] == "slices"}}
        named |= {text: new for (_, text), new in stand_ins.items() if new != text}
        for text, new in named.items():
            is_token = re.fullmatch(ERASED_TOKEN, text)
            if text in self._stand_ins or not (text in shared or is_token):
                self._stand_ins[text] = new

        without_stable_id, changed = set(), set()
        for (name, extra, tagged, logged_id, at, has_value), left in zip(
            rows, stripped, strict=True
        ):
            self.erased.decisions[name] = Remnant(logged_id or name, at, left)
            if extra != left or tagged:
                self.decisions.add(name)
                changed.add((name, extra, left))
                # A graded row's id is made from its file's name, so a copy gives it another.
                if name.startswith("g-") and not (logged_id and at) and (has_value or extra):
                    without_stable_id.add(value if has_value else extra)
        ids, olds, news = zip(*changed, strict=True) if changed else ((), (), ())
        self._register("stripped", changed=ids, old=olds, new=news)
        self._rewrite(
            "decisions",
            "stripped on id = changed and extra is not distinct from old",
            "extra != new or extra is null or evidence_sources is not null",
            "coalesce(new, extra) as extra, "
            "if(new is null, evidence_sources, null) as evidence_sources",
        )
        return without_stable_id

    def _held_by_others(self, texts: set[str], value: str) -> set[str]:
        """Return the other decisions' values and tags that are among `texts` or contain `value`."""
        self._register("texts", text=texts)
        return set(
            self._column(
                f"""select distinct text from (
                    select unnest(list_concat(extra ->> '$..*', evidence_sources ->> '$[*]'))
                        as text
                    from (select distinct extra, evidence_sources
                        from decisions anti join chosen using (id)))
                where text in (from texts) or contains(text, {literal(value)})"""
            )
        )

    def _strip_outcomes(self) -> None:
        """Draft the outcomes of the erased decisions, whichever id they name them by."""
        self.erased.aliases.update(
            self._column(
                """select logged_id from decisions semi join chosen using (id)
                where logged_id is not null except select id from decisions"""
            )
        )
        self._register("names", changed=self.erased.names())
        self.outcomes = self._rewrite(
            "outcomes",
            "names on decision_id = changed",
            "notes is not null or extra is not null",
            ", ".join(
                f"if(changed is null, {name}, null) as {name}" for name in ("notes", "extra")
            ),
        )

    def _blank_lines(self, secret: Replacements) -> bool:
        """Draft the quarantine. Say whether a line holds the value but names no erased decision."""
        prefixes = sorted({source.id_prefix for source in self._config.sources})
        groups = self._column(
            "select agent_id from decisions union select task_type from decisions"
        )
        blanked, has_no_id = [], False
        for reason, raw in self._sql.execute(
            "select distinct reason, raw from rejected"
        ).fetchall():
            named = self.erased.is_named_in(raw, prefixes)
            if named or secret.are_in(raw) or secret.are_in(reason):
                new = free_text.blank_line(reason, raw, groups)
                if new != (reason, raw):
                    blanked.append((reason, raw, *new))
                    has_no_id |= not named
                    self._stand_ins |= {reason: new[0]} if new[0] != reason else {}
        columns = zip(*blanked, strict=True) if blanked else [()] * 4
        self._register(
            "blanked", **dict(zip(("why", "changed", "fault", "rest"), columns, strict=True))
        )
        self.lines = self._rewrite(
            "rejected",
            "blanked on raw = changed and reason = why",
            "true",
            "coalesce(fault, reason) as reason, coalesce(rest, raw) as raw",
        )
        return has_no_id

    def _rewrite(self, table: str, join: str, has_text: str, columns: str) -> int:
        """Draft each file in which a row of `join` has text, and return how many rows have."""
        total = 0
        for name in self._files[table]:
            scan = parquet_scan([self._lake.root / name])
            [(count,)] = self._sql.execute(
                f"select count(*) from {scan} join {join} where {has_text}"
            ).fetchall()
            if count:
                draft, _ = self.revision.rewrite(self._sql, name, f"left join {join}", columns)
                self.revision.swap(name, draft)
                total += count
        return total


def _near(name: str, known: list[str]) -> str:
    """Return a question that names the nearest of `known`, if one is near."""
    return "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, known, 1))
