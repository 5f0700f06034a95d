"""Readers for the places where logs already are. Each hands its rows to the one validation path."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ledger_pipelines.config.sources import Ingest, Source
from ledger_pipelines.ingest.read.formats import read_records
from ledger_pipelines.ingest.read.tools import (
    inspect_ai,
    langfuse,
    lm_eval,
    mlflow,
    otlp,
    phoenix,
    sqlite,
)
from ledger_pipelines.ingest.read.tools.evaluations import read_samples
from ledger_pipelines.ingest.read.tools.records import Item, Unreadable
from ledger_pipelines.ingest.read.tools.tracing import read_traces
from ledger_pipelines.ingest.rows import Refusal, Row, ToolRow

_TRACING_TOOLS = {
    "langfuse": langfuse.parse,
    "mlflow": mlflow.parse,
    "otlp": otlp.parse,
    "phoenix": phoenix.parse,
}


def read(
    source: Source, files: Sequence[Path], limits: Ingest | None = None
) -> Iterable[ToolRow | str]:
    """Return the decisions and outcomes in a source's files, and notes for the user as text."""
    if source.kind == "sqlite":
        return sqlite.read(source, files)
    limits = limits or Ingest()
    if source.kind == "inspect":
        return read_samples(source, files, lambda path: inspect_ai.parse(path, limits))
    if source.kind == "lm_eval":
        return read_samples(source, files, lambda path: lm_eval.parse(path, source, files, limits))
    return read_traces(source, files, lambda path: _read_items(path, source, limits))


def _read_items(path: Path, source: Source, limits: Ingest) -> Iterator[Item]:
    """Yield the items of a tracing tool's file, and refuse it if none is of that tool's making."""
    understood, foreign = False, None
    for row in read_records(path, limits):
        if isinstance(row.cells, str):
            yield row.line, row
            continue
        try:
            items = list(_TRACING_TOOLS[source.kind](row.cells, source.span_name))
        except (Unreadable, RecursionError) as problem:
            foreign = foreign or f"{problem}. It has {', '.join(list(row.cells)[:20])}."
            yield row.line, Row(row.line, str(problem), row.raw or str(row.cells))
        else:
            understood = True
            yield from ((row.line, item) for item in items)
    if foreign and not understood:
        raise Refusal(f"none of its records can be read: {foreign}")
