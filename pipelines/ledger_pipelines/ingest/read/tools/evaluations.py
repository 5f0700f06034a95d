"""What the logs of evaluation tools share: samples, each with a claim and its scores."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ledger_pipelines.config.sources import Source, VerdictRule
from ledger_pipelines.ingest.read.tools.records import Grade, Item, Span, find
from ledger_pipelines.ingest.read.tools.tracing import read_traces
from ledger_pipelines.ingest.rows import Refusal, Row, ToolRow
from ledger_pipelines.text import first_few

_CLAIM, _KEY = "claimed_confidence", "answer key"
_MARKS = VerdictRule(correct=("C", "true", "yes"), wrong=("I", "P", "N", "false", "no"))


class Sample(NamedTuple):
    line: int
    span: Span
    grades: list[Grade]
    #: The grades that compare the answer with an answer key. The first is the verdict.
    keys: Sequence[str]


def read_samples(
    source: Source, files: Sequence[Path], parse: Callable[[Path], Iterable[Sample | Row]]
) -> Iterator[ToolRow | str]:
    """Yield the rows of evaluation logs. With no `verdicts`, only an answer key gives any."""
    rules = {n: _MARKS if rule == VerdictRule() else rule for n, rule in source.verdicts.items()}
    rules = rules or {_KEY: replace(_MARKS, at_least=1)}
    disputes: Counter[tuple[str, str]] = Counter()
    graded = replace(source, verdicts=rules)
    yield from read_traces(graded, files, lambda path: _items(source, parse(path), disputes))
    for (used, other), count in disputes.items():
        yield f"the verdict is the score {used!r}. Samples where {other!r} disagrees: {count:,}."


def _items(
    source: Source, samples: Iterable[Sample | Row], disputes: Counter[tuple[str, str]]
) -> Iterator[Item]:
    """Yield one file's spans and grades, and refuse it if no score can be its verdict."""
    names: set[str] = set()
    has_key = False
    for sample in samples:
        if isinstance(sample, Row):
            yield sample.line, sample
            continue
        line, span, grades, keys = sample
        keys = () if source.verdicts else keys
        marks = {str(grade.name): grade.value for grade in grades if grade.name in keys}
        disputes.update((keys[0], name) for name in marks if marks[name] != marks.get(keys[0]))
        fields = dict(span.defaults or {})
        if path := source.columns.get(_CLAIM):
            fields.pop("claimed_confidence_scale", None)
            scored = any(path == f"scores.{grade.name}" for grade in grades)
            fields[_CLAIM] = scored or find(span.record, path)
        yield line, span._replace(defaults=fields | ({_CLAIM: None} if path else {}))
        # The verdict of a sample with no claim would wait for its decision for ever.
        for grade in grades if fields.get(_CLAIM) is not None or source.no_confidence else ():
            names.add(str(grade.name))
            is_key = grade.name in keys[:1]
            has_key |= is_key
            yield line, grade._replace(name=_KEY) if is_key else grade
    if names and not has_key and not source.verdicts:
        raise Refusal(
            "none of its scores is known to come from an answer key; it has "
            f"{first_few(sorted(names), 10)}. Name the verdict in the source, as in "
            "`verdicts.NAME = {}`, with `at_least` if it holds numbers."
        )
