"""Makes decisions of spans and outcomes of grades, the same way for every tracing tool.

Ids come from each record alone, never from the files that happen to lie beside it. So a verdict
finds its decision in the ledger also when it comes first, or after the span's file is gone.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from difflib import get_close_matches
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from ledger_pipelines.config.sources import Source, VerdictRule
from ledger_pipelines.ingest.read.tools.records import (
    Grade,
    Item,
    Span,
    Unreadable,
    find,
    nest_signals,
    paths_in,
    unpack,
)
from ledger_pipelines.ingest.rows import VERDICT_FIELDS, Kind, Refusal, Row, ToolRow
from ledger_pipelines.text import first_few

_CLAIM = "claimed_confidence"
_SCORES = "scores."
_FIXED_FIELDS = {"id", "logged_id", "decision_id", "correct", "resolved_at"}
_SPANS_EXAMINED = 200
# Fewer ids under one name may well be a few agents that are called alike.
_FEWEST_IDS = 5


class _Extracted(NamedTuple):
    """The cells taken from a record. The rest, with its prompts and answers, is let go."""

    file: int
    line: int
    cells: dict[str, object]

    def row(self, kind: Kind, problem: str | None = None) -> ToolRow:
        """Return the cells as a row, or as an unreadable one if there is a `problem`."""
        row = Row(self.line, problem, str(self.cells)) if problem else Row(self.line, self.cells)
        return ToolRow(self.file, kind, row)


def read_traces(
    source: Source, files: Sequence[Path], read_items: Callable[[Path], Iterable[Item]]
) -> Iterator[ToolRow | str]:
    """Yield the rows of a whole export, whose spans and grades may lie in any of its files."""
    if fixed := sorted(_FIXED_FIELDS & source.columns.keys()):
        raise Refusal(
            f"`columns` cannot name {fixed[0]} for {source.kind}: ids and times come from the "
            "export, and `verdicts` names the scores that say whether a decision was correct."
        )
    export = _Export(source)
    for file, path in enumerate(files):
        try:
            for line, item in read_items(path):
                if isinstance(item, Span):
                    export.add_span(file, line, item)
                elif isinstance(item, Grade):
                    export.add_grade(file, line, item)
                else:
                    yield ToolRow(file, "decisions", item)
        except Refusal as refusal:
            raise Refusal(str(refusal), file) from None
    yield from export.decisions()
    yield from export.outcomes()
    yield from export.notes()


class _Export:
    """Gathers a source's spans and grades, and then joins them."""

    def __init__(self, source: Source) -> None:
        self.source = source
        columns = {f: path for f, path in source.columns.items() if f not in VERDICT_FIELDS}
        self.score_of = {f: p[len(_SCORES) :] for f, p in columns.items() if p.startswith(_SCORES)}
        self.path_of = {f: path for f, path in columns.items() if f not in self.score_of}
        self.spans: dict[str | None, list[tuple[Span, _Extracted]]] = defaultdict(list)
        self.verdicts: list[tuple[Grade, _Extracted]] = []
        self.withdrawn_at: dict[str | None, datetime] = {}
        self.scores: dict[tuple[str | None, str | None], Grade] = {}
        self.parents: dict[str | None, str | None] = {}
        self.alias_owners: dict[str, set[str | None]] = defaultdict(set)
        self.decision_ids: set[str | None] = set()
        self.seen_paths: set[str] = set()
        self.seen_scores: Counter[str] = Counter()
        self.filled_fields: set[str] = set()
        self.span_count = self.named_spans = self.used_spans = self.withdrawn_count = 0

    def add_span(self, file: int, line: int, span: Span) -> None:
        """Keep a span's mapped cells if it may be a decision."""
        self.span_count += 1
        self.parents[span.decision_id] = span.parent
        if span.alias:
            self.alias_owners[span.alias].add(span.decision_id)
        if self.source.span_name not in (None, span.name):
            return
        self.named_spans += 1
        if self.named_spans <= _SPANS_EXAMINED:
            self.seen_paths.update(islice(paths_in(span.record), 1000))
        cells = {"id": span.decision_id, "logged_id": span.alias, "decided_at": span.started_at}
        defaults = {"agent_id": span.agent_id, **(span.defaults or {})}
        cells |= {field: v for field, v in defaults.items() if field not in self.source.set}
        for field, path in self.path_of.items():
            value = find(span.record, path)
            cells[field] = unpack(value) if field in ("signals", "evidence_sources") else value
        if _CLAIM in self.score_of or self.source.no_confidence or _is_decision(cells):
            self.spans[span.decision_id].append(
                (span._replace(record={}), _Extracted(file, line, cells))
            )

    def add_grade(self, file: int, line: int, grade: Grade) -> None:
        """Keep a grade if the source names it as a verdict or as a decision's field."""
        self.seen_scores[str(grade.name)] += 1
        slim = grade._replace(record={})
        if grade.withdrawn:
            self.withdrawn_count += grade.name in self.source.verdicts
            if grade.id and isinstance(at := grade.given_at, datetime):
                self.withdrawn_at[grade.id] = max(at, self.withdrawn_at.get(grade.id, at))
        elif grade.name in self.source.verdicts:
            cells = {
                field: value
                for field, path in self.source.columns.items()
                if field in VERDICT_FIELDS and (value := find(grade.record, path)) is not None
            }
            self.verdicts.append((slim, _Extracted(file, line, cells)))
        elif grade.name in self.score_of.values():
            # The earliest stands: a claim edited later may know the outcome.
            known = self.scores.setdefault((grade.target, grade.name), slim)
            if str(grade.given_at) < str(known.given_at):
                self.scores[grade.target, grade.name] = slim

    def decisions(self) -> Iterator[ToolRow]:
        """Yield a row for each span that speaks for a decision."""
        by_name: set[str] = set()
        if "agent_id" not in self.source.columns | self.source.set:
            by_name = _names_with_temporary_ids(
                s for spans in self.spans.values() for s, _ in spans
            )
        for decision_id, spans in self.spans.items():
            claiming = [(span, kept) for span, kept in spans if self._fill(span, kept.cells)]
            if not claiming:
                continue
            self.decision_ids.add(decision_id)
            first, first_kept = min(claiming, key=lambda s: (s[0].depth, str(s[0].started_at)))
            rivals = any(
                span.depth == first.depth
                and span.span_id != first.span_id
                and kept.cells.get(_CLAIM) != first_kept.cells.get(_CLAIM)
                for span, kept in claiming
            )
            problem = "the trace holds several claims; choose spans by `span_name`"
            for span, kept in claiming:
                if span.span_id == first.span_id:
                    self.used_spans += 1
                    if span.agent_name in by_name:
                        kept.cells["agent_id"] = span.agent_name
                    self.filled_fields.update(f for f, v in kept.cells.items() if v is not None)
                    nest_signals(kept.cells)
                    yield kept.row("decisions", problem if rivals else None)
        if self.span_count:
            self._check_mapping()

    def outcomes(self) -> Iterator[ToolRow]:
        """Yield a row for each grade that is a verdict."""
        source = self.source
        if not source.verdicts and (unused := self.seen_scores.keys() - self.score_of.values()):
            raise Refusal(
                f"the source does not say which score is the verdict; it has {_listed(unused)}. "
                "Name one, as in `verdicts.NAME = {}`, with `at_least` if it holds numbers."
            )
        edits: dict[object, list[object]] = defaultdict(list)
        for grade, kept in self.verdicts:
            until = self.withdrawn_at.get(grade.id)
            if until and isinstance(grade.given_at, datetime) and grade.given_at <= until:
                continue  # An older export still has what the tool has since taken back.
            rule, target = source.verdicts[str(grade.name)], self._decision_of(grade)
            defaults = {
                "verifier": "human" if grade.by_person else None,
                "notes": grade.notes,
                "reviewer_id": grade.reviewer_id,
            }
            for field, value in defaults.items():
                if value is not None:
                    kept.cells.setdefault(field, value)
            kept.cells.update(id=grade.id, decision_id=target, resolved_at=grade.given_at)
            if rule.verifier:
                kept.cells["verifier"] = rule.verifier
            try:
                kept.cells["correct"] = verdict(grade, rule)
            except Unreadable as problem:
                yield kept.row("outcomes", str(problem))
                continue
            if grade.id and isinstance(grade.given_at, datetime):
                # Some exports give an edit the time of the original. The later file then wins.
                versions = edits[grade.id, grade.given_at]
                if versions[-1:] != [kept.cells["correct"]]:
                    versions.append(kept.cells["correct"])
                kept.cells["resolved_at"] = grade.given_at + timedelta(
                    microseconds=len(versions) - 1
                )
            yield kept.row("outcomes")

    def notes(self) -> Iterator[str]:
        """Yield sentences about what was passed over or not found."""
        wanted = {*self.source.verdicts, *self.score_of.values()}
        others = self.seen_scores.keys() - wanted
        passed_over = {
            "spans that are no decisions": self.span_count - self.used_spans,
            f"other scores ({_listed(others)})": sum(self.seen_scores[name] for name in others),
            "errored, overridden or expected verdicts": self.withdrawn_count,
        }
        if counts := [f"{what}: {count:,}" for what, count in passed_over.items() if count]:
            yield f"passed over {'; '.join(counts)}."
        if self.decision_ids and (empty := self.path_of.keys() - self.filled_fields):
            yield f"no decision has a value for {_listed(empty)}."
        if missing := wanted - self.seen_scores.keys():
            yield f"no score is named {_listed(missing)}."

    def _decision_of(self, grade: Grade) -> str | None:
        """Return the id or alias of the decision that a grade is about, if need be by ancestry."""
        target, alias = grade.target, grade.fallback
        unseen = target not in self.parents and target != alias and alias not in self.alias_owners
        if target is not None and (target in self.decision_ids or unseen):
            return target
        if alias:
            owners = self.alias_owners.get(alias, set())
            if len(owners) != 1 or owners & self.decision_ids:
                return alias
            [target] = owners
        visited = set()
        while target is not None and target not in self.decision_ids and target not in visited:
            visited.add(target)
            target = self.parents.get(target)
        return (
            target if target is not None and target in self.decision_ids else alias or grade.target
        )

    def _fill(self, span: Span, cells: dict[str, object]) -> bool:
        """Add the fields that scores hold, and say whether the span is a decision."""
        for field, name in self.score_of.items():
            grade = self.scores.get((span.decision_id, name))
            if grade is None and span.alias:
                grade = self.scores.get((span.alias, name))
            if grade is not None:
                cells[field] = grade.label if grade.value is None else grade.value
        return self.source.no_confidence or _is_decision(cells)

    def _check_mapping(self) -> None:
        """Raise `Refusal` if no span has the claim, the agent or the mapped task.

        A mistyped path would otherwise store nothing, or put every decision in a wrong group.
        """
        source = self.source
        if not self.named_spans:
            raise Refusal(
                f"none of its {self.span_count:,} spans is named {source.span_name!r}. "
                "Correct `span_name`."
            )
        needed = [_CLAIM] if not self.decision_ids else ["agent_id"]
        for field in (*needed, *({"task_type"} & source.columns.keys())):
            if field in self.filled_fields or (field in source.set and field != _CLAIM):
                continue
            path = source.columns.get(field)
            if field == _CLAIM and not path and source.kind == "inspect":
                raise Refusal(
                    "no confidence was logged. Log one as `confidence` in each sample's metadata, "
                    "or run with log-probabilities. To audit accuracy alone, pass --no-confidence, "
                    "or set `no_confidence` in its source or in `audit`."
                )
            found = sorted(self.seen_paths | {_SCORES + name for name in self.seen_scores})
            nearest = ", ".join(get_close_matches(path or field, found, n=8, cutoff=0))
            cause = f"no span has a value at {path!r}" if path else f"the source maps no {field}"
            raise Refusal(f"{cause}. Set `columns.{field}` to its path; the nearest are {nearest}.")


def _is_decision(cells: dict[str, object]) -> bool:
    """Say whether the cells hold a claim or an abstention."""
    abstained = str(cells.get("abstained")).lower() not in ("none", "false", "no", "0")
    return abstained or cells.get(_CLAIM) is not None


def _listed(names: Iterable[str], most: int = 10) -> str:
    """Return the first few names, sorted and quoted."""
    return first_few([repr(name) for name in sorted(names)], most)


def verdict(grade: Grade, rule: VerdictRule) -> bool | str:
    """Return true, false, or a label that validation reads like any other value of `correct`."""
    label = grade.label
    if label is None and isinstance(grade.value, bool):
        label = str(grade.value)
    if label is not None:
        for listed, correct in ((rule.correct, True), (rule.wrong, False)):
            if label.strip().lower() in (word.strip().lower() for word in listed):
                return correct
    number = _number(grade.value)
    if number is not None and (rule.at_least is not None or rule.at_most is not None):
        low, high = rule.bounds
        return low <= number <= high
    if label is None and number is not None:
        # Even 0 and 1 are not safe: 1 may be the lowest of five stars, or a hallucination found.
        name = json.dumps(grade.name, ensure_ascii=False)
        raise Refusal(
            f"the score {name} holds numbers such as {number:g}, and no rule says which pass. "
            f"Give one in the source, as in `verdicts.{name} = {{ at_least = 0.5 }}`."
        )
    if label is None:
        raise Unreadable(f"the score {grade.name!r} has no number and no label")
    # Under such a rule, "yes" may well mean that the decision was wrong.
    if rule.correct or rule.at_most is not None:
        raise Unreadable(
            f"the score {grade.name!r} has the label {label!r}, "
            "which its rule lists neither as `correct` nor as `wrong`"
        )
    return label


def _number(value: object) -> float | None:
    """Return the value as a finite number, or None if it is not one."""
    try:
        number = float(value) if isinstance(value, str | int | float) else math.nan
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _names_with_temporary_ids(spans: Iterable[Span]) -> set[str]:
    """Return the names that keep coming with new ids.

    Most such ids serve a single trace, or are last seen before the next one appears.
    """
    by_name: dict[str, dict[str | None, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for span in spans:
        if span.agent_name:
            by_name[span.agent_name][span.agent_id].append(span)
    temporary = set()
    for name, by_id in by_name.items():
        if len(by_id) < _FEWEST_IDS:
            continue
        runs = by_id.values()
        single = sum(len({str(s.decision_id).partition("-")[0] for s in run}) == 1 for run in runs)
        lives = sorted(sorted(str(span.started_at) for span in run) for run in runs)
        replaced = sum(earlier[-1] < later[0] for earlier, later in pairwise(lives))
        if max(single, replaced) > len(by_id) / 2:
            temporary.add(name)
    return temporary
