"""Rows as Markdown that fits Dagster's narrow dialog, and in which users' text stays text."""

import re
from collections.abc import Sequence
from datetime import date

import dagster as dg

from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.text import counted, printable

# Dagster opens a taller dialog at its end, where the first rows are out of sight.
_MOST_ROWS, _MOST_PARAGRAPHS = 12, 5
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&!$@#]|:(?=//)|(?<=www)\.")


def markdown_table(rows: Sequence[Row], columns: Sequence[str]) -> dg.MarkdownMetadataValue:
    """Return the first rows as a table, which suits a few short cells."""
    cells = [columns, *([row[name] for name in columns] for row in rows[:_MOST_ROWS])]
    header, *lines = (f"| {' | '.join(map(escaped, each))} |" for each in cells)
    table = "\n".join([header, "|---" * len(columns) + "|", *lines])
    return dg.MetadataValue.md(table + _rest(len(rows) - _MOST_ROWS))


def markdown_findings(rows: Sequence[Row]) -> dg.MarkdownMetadataValue:
    """Return the first actions, recommendations or alerts as numbered paragraphs, which wrap."""
    items = []
    for number, row in enumerate(rows[:_MOST_PARAGRAPHS], 1):
        lines = [f"**{escaped(headline(row))}**"]
        if text := row.get("detail") or row.get("message"):
            lines[0] += f" — {escaped(text)}"
        if typed := printable(row.get("command") or ""):
            fence = _fence(typed, 1)
            lines.append(f"{fence} {typed} {fence}")
        items.append(f"{number}. " + "\\\n   ".join(lines))
    return dg.MetadataValue.md("\n\n".join(items) + _rest(len(rows) - _MOST_PARAGRAPHS))


def markdown_refusals(refusals: Sequence[str]) -> dg.MarkdownMetadataValue:
    """Return a paragraph for each refused file, with any fix as the TOML to put in its source."""
    blocks = []
    for text, _, keys in (refusal.partition("\n") for refusal in refusals):
        blocks.append(escaped(text))
        if keys := printable(keys, keep_lines=True):
            blocks.append(f"{_fence(keys, 3)}toml\n{keys}\n{_fence(keys, 3)}")
    return dg.MetadataValue.md("\n\n".join(blocks))


def headline(row: Row) -> str:
    """Return whom an action, a recommendation or an alert is about, and what it says in short."""
    who = " / ".join(filter(None, [row["agent_id"], row["task_type"]]))
    what = row.get("title") or row["kind"].replace("_", " ")
    mark = " (critical)" * (row.get("severity") == "critical")
    mark += " (the profile does this)" * (row.get("done_by") == "profile")
    return printable(": ".join(filter(None, [who, what])) + mark).strip()


def escaped(value: object) -> str:
    """Return a value as text, with any markup escaped."""
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, date):
        return str(value)[:16]
    return _MARKUP.sub(r"\\\g<0>", printable(str(value)))


def _fence(code: str, least: int) -> str:
    """Return a run of backticks that nothing in the code can close."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])


def _rest(count: int) -> str:
    """Return a last line that counts the rows left out, if any were."""
    return f"\n\nAnd {counted(count, 'more row')}." if count > 0 else ""
