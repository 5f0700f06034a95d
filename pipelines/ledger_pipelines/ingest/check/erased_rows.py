"""Takes the free text out of rows that were erased before, ahead of any comparison.

They then equal their stored selves, so they look neither new, changed nor in conflict.
"""

from functools import cached_property

import msgspec

from ledger_pipelines.engine import literal
from ledger_pipelines.ingest.check.candidates import ROW_BITS
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.schema import ERASED
from ledger_pipelines.store.ledger import free_text
from ledger_pipelines.store.ledger.erased import Erased, Remnant


class ErasedRows:
    """Applies what the lake remembers of its erasures to the rows of one run."""

    def __init__(self, run: Run, erased: Erased) -> None:
        self._run, self._before = run, erased
        #: With the decisions that this run has met under new ids.
        self.erased = erased
        #: The numbers of the parts whose drafts hold erased text.
        self.parts: set[int] = set()

    def strip(self, has_graded: bool) -> None:
        """Redefine `new_decisions` and `new_outcomes`, and update `graded_rows`."""
        self._strip_decisions()
        self._run.create_table("erased_names", zip(self.erased.names()), id="varchar")
        self._run.fetch(
            f"""create temp table erased_outcomes as select seq from new_outcomes
            where decision_id in (from erased_names)
                or {self._has_digest("new_outcomes", "known_at")};

            alter view new_decisions rename to whole_decisions;
            create temp view new_decisions as select whole.* replace (
                coalesce(rest, extra) as extra,
                if(rest is null, evidence_sources, null) as evidence_sources)
            from whole_decisions as whole left join erased_decisions using (seq);

            alter view new_outcomes rename to whole_outcomes;
            create temp view new_outcomes as select * replace (
                if(seq in (from erased_outcomes), null, notes) as notes,
                if(seq in (from erased_outcomes), null, extra) as extra)
            from whole_outcomes"""
        )
        if has_graded:
            self._run.fetch(
                """update graded_rows set extra = rest, evidence_sources = null, notes = null
                from erased_decisions where erased_decisions.seq = graded_rows.seq"""
            )
        touched = self._run.fetch(
            f"""select seq >> {ROW_BITS} from erased_decisions
            union select seq >> {ROW_BITS} from erased_outcomes"""
        )
        self.parts = {number for (number,) in touched}

    def _strip_decisions(self) -> None:
        """Fill `erased_decisions` with what is left of each such row's `extra`."""
        known = self._before.decisions
        remnants = ((name, remnant.own_id, remnant.at) for name, remnant in known.items())
        self._run.create_table("remnants", remnants, was="text", own_id="text", micros="bigint")
        # An `id_prefix`, or a copy of a graded file, changes the id but not its end or the time.
        rows = self._run.fetch(
            f"""with new as not materialized (
                select seq, id, extra, logged_id, if(undated, null, epoch_us(decided_at)) as micros
                from new_decisions
            ),
            found as (
                select new.*, was from new join remnants on id = was
                union all select new.*, was from new join remnants using (micros)
                where suffix(coalesce(logged_id, id), own_id)
                    or suffix(own_id, coalesce(logged_id, id))
                union all select *, null from new
                where {self._has_digest("new_decisions", "make_timestamptz(micros)")}
            )
            select distinct on (seq) id, extra, seq, logged_id, micros, was from found
            order by seq, was is distinct from id, was"""
        )
        stand_ins: dict[free_text.Cell, str] = {}
        for _, extra, *_, was in rows:
            left = dict(free_text.cells_of(known[was].extra if was else None))
            stand_ins |= {c: left[c[0]] for c in free_text.cells_of(extra) if c[0] in left}
        stripped = free_text.strip([row[:2] for row in rows], stand_ins, self._before.values_in)
        rests = zip((row[2] for row in rows), stripped, strict=True)
        self._run.create_table("erased_decisions", rests, seq="bigint", rest="varchar")
        met = {
            name: Remnant(logged_id or name, micros, rest)
            for (name, _, _, logged_id, micros, _), rest in zip(rows, stripped, strict=True)
            if name not in known
        }
        self.erased = msgspec.structs.replace(self._before, decisions=known | met)

    def _has_digest(self, rows: str, time: str) -> str:
        """Return SQL that is true of those of `rows` that have an erased value and are older."""
        tests = ["false"]
        for field in {digest.field for digest in self._before.digests}:
            digests = [digest for digest in self._before.digests if digest.field == field]
            values = free_text.select_field(field)
            for (text,) in self._run.fetch(
                f"""select distinct text from (select unnest({values}) as text from {rows})
                where length(text) in {list({digest.length for digest in digests})}"""
            ):
                tests += [
                    f"""(list_contains({values}, {literal(text)})
                        and coalesce(epoch_us({time}), 0) <= {digest.until})"""
                    for digest in self._before.digests_of(text)
                    if digest.field == field
                ]
        return f"list_bool_or([{', '.join(tests)}])"

    def line(self, reading: Reading, reason: str, raw: str) -> tuple[str, str]:
        """Return the reason and the text that the quarantine may keep of a line."""
        named = self.erased.is_named_in(raw, [reading.recipe.source.id_prefix])
        if named or self._before.values_in(f"{raw}\t{reason}"):
            return free_text.blank_line(reason, raw, self._group_names)
        return reason, raw

    def blank_refusals(self) -> None:
        """Take erased values out of the messages that the manifest will keep."""
        for reading in self._run.readings:
            for value in self._before.values_in(reading.refusal):
                reading.causes, reading.hint = [reading.refusal.replace(value, ERASED)], {}

    @cached_property
    def _group_names(self) -> list[str]:
        names = self._run.fetch(
            f"""select distinct unnest([agent_id, task_type]) from (
                select agent_id, task_type from ({self._run.select_stored("decisions")})
                union select agent_id, task_type from new_decisions)"""
        )
        return [name for (name,) in names]
