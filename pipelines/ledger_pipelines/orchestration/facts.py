"""What an operator sees beside each asset, in Markdown in which users' text stays text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import partial
from pathlib import Path

import dagster as dg
import polars as pl

from ledger_calibration.assessment.faults import MISCALIBRATED
from ledger_pipelines.config.hints import toml_advice_in
from ledger_pipelines.ingest import IngestReport
from ledger_pipelines.ingest.report import FileReport
from ledger_pipelines.night import BuiltDay
from ledger_pipelines.outputs.answer import escaped_errors, fleet_answer
from ledger_pipelines.outputs.findings import Row, read_findings, read_table
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import PublishedBuild, latest_build
from ledger_pipelines.text import counted, group_name, printable

# Dagster opens a taller dialog at its end, where the first rows are out of sight.
_MOST_ROWS, _MOST_PARAGRAPHS = 12, 5
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&!$@#]|:(?=//)|(?<=www)\.")


Facts = dict[str, str | int | float | bool | Path | dg.MarkdownMetadataValue]

ROW_COUNT = "dagster/row_count"
_FIRST_ACTIONS = 3
#: The kinds of file that an asset does not answer for. A tool's export holds rows of both.
_OTHERS_FILES = {"decisions": ("outcomes",), "outcomes": ("decisions", "graded")}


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
    what = row.get("title") or row["kind"].replace("_", " ")
    mark = " (critical)" * (row.get("severity") == "critical")
    mark += " (the profile does this)" * (row.get("done_by") == "profile")
    return printable(": ".join(filter(None, [group_name(row), what])) + mark).strip()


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


#: The tables worth reading in Dagster: how their rows are shown, and in what order.
_SHOWN: dict[str, tuple[Callable[[list[Row]], dg.MarkdownMetadataValue], pl.Expr]] = {
    "actions": (markdown_findings, pl.col("priority")),
    "recommendations": (markdown_findings, pl.col("priority")),
    "alerts": (markdown_findings, pl.col("severity") != "critical"),
    "calibration_summary": (
        partial(markdown_table, columns=("agent_id", "task_type", "assessment", "accuracy", "ece")),
        ~pl.col("assessment").is_in(MISCALIBRATED),
    ),
    "data_quality": (
        partial(
            markdown_table, columns=("source", "rows_read", "quarantined_count", "refused_files")
        ),
        pl.col("problem").is_null(),
    ),
}


def files_of(name: str, read: IngestReport) -> list[FileReport]:
    """Return the files that one of the ledger's assets answers for."""
    return [file for file in read.files if file.kind not in _OTHERS_FILES.get(name, ())]


def ledger_facts(name: str, rows: int, lake: Lake, files: Sequence[FileReport]) -> Facts:
    """Return what Dagster shows of one of the ledger's assets after an ingest."""
    facts: Facts = {ROW_COUNT: rows, "path": lake.root / name}
    changed = [vars(file) for file in files if not (file.refusal or file.unchanged)]
    if name == "rejected":
        facts["newly_quarantined"] = sum(file["quarantined"] for file in changed)
    elif changed:
        columns = ("path", "batch", "stored", "duplicates", "quarantined")
        facts["files_read"] = markdown_table(changed, columns)
    return facts | refusal_facts(files)


def refusal_facts(files: Sequence[FileReport]) -> Facts:
    """Return how many of the files stand refused, and the message for every one of them."""
    refused = [file.refusal for file in files if file.refusal]
    facts: Facts = {"refused_files": len(refused)}
    if refused:
        facts["refusals"] = markdown_refusals(refused)
    return facts


def table_facts(name: str, rows: pl.LazyFrame, seconds: float) -> Facts:
    """Return a table's size and time, and the first rows of one that is worth reading."""
    count = rows.select(pl.len()).collect().item()
    facts: Facts = {ROW_COUNT: count, "seconds": round(seconds, 3)}
    if name in _SHOWN and count:
        show, order = _SHOWN[name]
        facts[name] = show(rows.sort(order, maintain_order=True).collect().to_dicts())
    if name == "data_quality":
        facts |= _problem_facts(rows.collect())
    return facts


def _problem_facts(sources: pl.DataFrame) -> Facts:
    """Return where each source with a refused file has its problem, and any fix, but no cell."""
    refused = sources.filter(pl.col("refused_files") > 0).select("problem_place", "problem")
    problems = [place + toml_advice_in(problem) for place, problem in refused.drop_nulls().rows()]
    return {"problem": markdown_refusals(problems)} if problems else {}


def build_facts(lake: Lake, built: BuiltDay) -> Facts:
    """Return what Dagster shows of a published day.

    An asset's overview shows the run that ended last, which may have built an old day. So these
    open with the answer and the actions of `latest`, whichever day was built.
    """
    build, found = built.build, read_findings(built.build)
    latest = latest_build(lake)
    facts = _answer_facts(latest) if latest else {}
    if built.approval_hint:
        facts["approval"] = built.approval_hint
    place = "It became `latest`." if built.is_latest else "It went to `history/` only."
    answer = fleet_answer(partial(read_table, build)).headline
    facts |= {
        "this_day": f"This run built {build.as_of}. {place}"
        + f" On that day: {answer}" * (not built.is_latest),
        "is_latest": built.is_latest,
        "build": build.path.name,
        "fingerprint": found.manifest.fingerprint,
        "groups": len(found.groups),
        "assessments": _tally(group["assessment"] for group in found.groups),
        "open_alerts": len(found.alerts),
        "changes_advised": sum(advice["action"] == "change" for advice in found.recommendations),
    }
    if found.manifest.profile_version:
        facts["profile_version"] = found.manifest.profile_version
    if latest:
        facts["report"] = lake.latest / "report.html"
    if built.delivery:
        facts["webhook"] = str(built.delivery)
    return facts


def alert_facts(build: PublishedBuild) -> Facts:
    """Return a build's first alerts in the order of its actions, which the table does not have."""
    alerts = read_findings(build).alerts
    return {"alerts": markdown_findings(alerts)} if alerts else {}


def _answer_facts(latest: PublishedBuild) -> Facts:
    """Return the answer of the latest build, its day, and the first things for a person to do."""
    answer = fleet_answer(partial(read_table, latest))
    actions = read_table(latest, "actions").filter(done_by="person").sort("priority").to_dicts()
    facts: Facts = {"answer": answer.headline, "latest_day": str(latest.as_of)}
    for number, action in enumerate(actions[:_FIRST_ACTIONS], 1):
        facts[f"to_do_{number}"] = headline(action)
    facts["to_do"] = markdown_findings(actions) if actions else "Nothing needs a person."
    facts |= _problem_facts(read_table(latest, "data_quality"))
    sentences = {
        "zones": answer.meaning,
        "last_week": answer.last_week,
        "errors": escaped_errors(read_table(latest, "savings")),
        "obstacles": answer.in_the_way,
    }
    return facts | {name: text for name, text in sentences.items() if text}


def _tally(words: Iterable[str]) -> str:
    """Return how often each word occurs, as text with the commonest first."""
    return ", ".join(f"{count:,} {word}" for word, count in Counter(words).most_common()) or "none"
