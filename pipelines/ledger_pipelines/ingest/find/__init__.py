"""Step 1 lists each source's files, and tells which of them need reading."""

import dataclasses
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from msgspec.structs import replace

from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest.find.discovery import (
    LogPath,
    Missing,
    list_files,
    source_name,
    source_root,
)
from ledger_pipelines.ingest.find.recognition import FoundFile, recognise
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.ingest.recipe import make_recipe
from ledger_pipelines.ingest.rows import ALL_FIELDS, Refusal
from ledger_pipelines.text import first_few

BESIDE_INSPECT_LOGS = ("logs.json", "listing.json", "eval-set.json")
_HARNESS_NAME = re.compile(r"_\d{4}-[-\dT.]+\.jsonl?$")
_Kind = Literal["inspect", "lm_eval"]
#: By kind of source, how its files start.
_EVALUATION_LOGS: dict[_Kind, bytes] = {
    "inspect": rb"(?s)PK.{28}(_journal/|header\.json|samples/)"
    rb'|\s*\{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval"',
    "lm_eval": rb'\s*\{\s*("doc_id":\s*\d+,\s*"doc":\s*\{|"results":\s*\{)',
}
_NULL = "__HIVE_DEFAULT_PARTITION__"


def find(run: Run, sources: Sequence[Source]) -> None:
    """Add the files of `sources` to the run, with a reading for each that is new or changed."""
    lake, config, manifest = run.lake, run.config, run.manifest
    found: dict[str, FoundFile] = {}
    together: list[list[FoundFile]] = []
    feeds = {source.path for source in config.sources}
    undeclared = set(manifest.configured_exact) & {
        source_name(lake, source) for source in config.sources if source.exact is None
    }
    for source in sources:
        name = source_name(lake, source)
        try:
            listing = list_files(lake, source)
            # A feed may be empty for now, but decisions asked for by hand should be there.
            if not listing.files and source.kind != "outcomes" and source.path not in feeds:
                raise Missing(f"it matches no log file.{_passed_over(listing.passed_over)}")
        except Refusal as refusal:
            run.failures[name] = source, str(refusal)
            listing = None
        source = _with_own_kind(source, listing.files if listing else ())
        form = Form.TOML if source.path in feeds else run.form
        recipe = make_recipe(source, sources, config.ingest, form)
        if recipe.exact is not None:
            run.exact[name] = recipe.exact and run.exact.get(name, True)
        elif source.kind in _EVALUATION_LOGS:
            # A score that the user names may be a judge's.
            if source.verdicts:
                run.exact[name] = False
            else:
                run.keyed.add(name)
        elif name in undeclared:
            run.exact[name] = False
        if not listing:
            continue
        if not listing.files or listing.passed_over:
            empty = "" if listing.files else " it matches no log file yet."
            run.notes.append(f"{name}:{empty}{_passed_over(listing.passed_over)}")
        key = source.answer_key and os.path.realpath(source.answer_key)
        logs = [log for log in listing.files if not key or os.path.realpath(log.address) != key]
        if source.kind in _EVALUATION_LOGS and len(sources) > 1:
            # A shell's `logs/*` also names the files that hold no sample.
            logs = [dataclasses.replace(log, named=False) for log in logs]
        files = [found.setdefault(log.address, FoundFile(log)) for log in logs]
        for file in files:
            own, partitioned = recipe, _with_partitions(source, file.log)
            if partitioned is not source:
                own = make_recipe(partitioned, sources, config.ingest, form)
            file.recipes.setdefault(own.digest, (name, own))
            file.named_by.add(name)
        if recipe.is_tool:
            together.append(files)
    run.files = list(found.values())
    recognise(lake, run.files, manifest.logs)
    # A tool keeps a decision and its verdict in different files, so they are read together.
    again = {id(f) for files in together if not all(f.unchanged for f in files) for f in files}
    # A copy's rows are stored from its original, which may no longer have them.
    changed = {file.before.name for file in run.files if file.before and not file.unchanged}
    again |= {id(file) for file in run.files if file.before and file.before.copy_of in changed}
    for file in run.files:
        if not file.unchanged or id(file) in again:
            for name, recipe in file.recipes.values():
                run.readings.append(Reading(len(run.readings), file, name, recipe))


def _passed_over(names: list[str]) -> str:
    """Return a sentence about the files that were left alone, or nothing if none was."""
    if not names:
        return ""
    return (
        f" Passed over for having no log's ending: {first_few(names, 3)}. "
        "To read such a file, name it or use a glob."
    )


def evaluation_kind(path: Path) -> _Kind | None:
    """Return the kind of source that reads a local file, if it is an evaluation log."""
    with suppress(OSError):
        # A pipe cannot be read twice.
        if path.suffix.lower() in (".eval", ".json", ".jsonl") and path.is_file():
            with path.open("rb") as file:
                start = file.read(200)
            kind = next((k for k, form in _EVALUATION_LOGS.items() if re.match(form, start)), None)
            return kind if kind == "inspect" or _HARNESS_NAME.search(path.name) else None
    return None


def _with_own_kind(source: Source, files: Sequence[LogPath]) -> Source:
    """Return a source of decisions as an evaluation tool's, if that tool wrote all its files."""
    paths = (Path(file.address) for file in files)
    kinds = (evaluation_kind(path) for path in paths if path.name not in BESIDE_INSPECT_LOGS)
    # One who says where the records or the verdicts are wants them read as any other file's.
    is_open = source.kind == "decisions" and not (source.records or "correct" in source.columns)
    if is_open and (kind := next(kinds, None)) and set(kinds) <= {kind}:
        with suppress(ValueError):
            return replace(source, kind=kind)
    return source


def _with_partitions(source: Source, log: LogPath) -> Source:
    """Return the source with a value set for each field that a `name=value` folder gives."""
    if "=" not in log.address or source.kind not in ("decisions", "outcomes"):
        return source
    values = _folder_values(source, log)
    columns = {field: field for field in ALL_FIELDS} | source.columns
    given = {field: values[column] for field, column in columns.items() if column in values}
    if not given:
        return source
    return replace(
        source,
        set=source.set | {field: v for field, v in given.items() if v.strip() and v != _NULL},
        columns={field: name for field, name in source.columns.items() if field not in given},
    )


def _folder_values(source: Source, log: LogPath) -> dict[str, str]:
    """Return the names and values of the folders between the source's path and the file."""
    root, address = (p.replace(os.sep, "/").rstrip("/") for p in (source_root(source), log.address))
    if not address.startswith(f"{root}/"):
        return {}
    pairs = (folder.partition("=") for folder in address.removeprefix(root).split("/")[:-1])
    return {unquote(name): unquote(value) for name, equals, value in pairs if equals}
