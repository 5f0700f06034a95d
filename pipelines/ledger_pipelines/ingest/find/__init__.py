"""Step 1 lists each source's files, and tells which of them need reading."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ledger_pipelines.config.hints import Form
from ledger_pipelines.config.sources import Source
from ledger_pipelines.ingest.find.discovery import Missing, list_files, source_name
from ledger_pipelines.ingest.find.kinds import with_own_kind
from ledger_pipelines.ingest.find.partitions import with_partitions
from ledger_pipelines.ingest.find.recognition import Found, recognise
from ledger_pipelines.ingest.find.worklist import Reading, Worklist
from ledger_pipelines.ingest.recipe import make_recipe
from ledger_pipelines.ingest.rows import Refusal
from ledger_pipelines.ingest.workspace import Workspace
from ledger_pipelines.text import first_few


def find(workspace: Workspace, sources: Sequence[Source]) -> Worklist:
    """Return the files of `sources`, with a reading for each that is new or has changed."""
    lake, config, manifest = workspace.lake, workspace.config, workspace.manifest
    worklist = Worklist()
    found: dict[str, Found] = {}
    together: list[list[Found]] = []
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
            worklist.failures[name] = source, str(refusal)
            listing = None
        source = with_own_kind(source, listing.files if listing else ())
        form = Form.TOML if source.path in feeds else workspace.form
        recipe = make_recipe(source, sources, config.ingest, form)
        if recipe.exact is not None:
            worklist.exact[name] = recipe.exact and worklist.exact.get(name, True)
        elif source.kind in ("inspect", "lm_eval"):
            # A score that the user names may be a judge's.
            if source.verdicts:
                worklist.exact[name] = False
            else:
                worklist.keyed.add(name)
        elif name in undeclared:
            worklist.exact[name] = False
        if not listing:
            continue
        if not listing.files or listing.passed_over:
            empty = "" if listing.files else " it matches no log file yet."
            worklist.notes.append(f"{name}:{empty}{_passed_over(listing.passed_over)}")
        key = source.answer_key and os.path.realpath(source.answer_key)
        logs = [log for log in listing.files if not key or os.path.realpath(log.address) != key]
        if source.kind in ("inspect", "lm_eval") and len(sources) > 1:
            # A shell's `logs/*` also names the files that hold no sample.
            logs = [replace(log, named=False) for log in logs]
        files = [found.setdefault(log.address, Found(log)) for log in logs]
        for file in files:
            own, partitioned = recipe, with_partitions(source, file.log)
            if partitioned is not source:
                own = make_recipe(partitioned, sources, config.ingest, form)
            file.recipes.setdefault(own.digest, (name, own))
            file.named_by.add(name)
        if recipe.is_tool:
            together.append(files)
    worklist.files = list(found.values())
    recognise(lake, worklist.files, manifest.logs)
    # A tool keeps a decision and its verdict in different files, so they are read together.
    again = {id(f) for files in together if not all(f.unchanged for f in files) for f in files}
    # A copy's rows are stored from its original, which may no longer have them.
    changed = {file.before.name for file in worklist.files if file.before and not file.unchanged}
    again |= {id(file) for file in worklist.files if file.before and file.before.copy_of in changed}
    for file in worklist.files:
        if not file.unchanged or id(file) in again:
            for name, recipe in file.recipes.values():
                worklist.readings.append(Reading(len(worklist.readings), file, name, recipe))
    return worklist


def _passed_over(names: list[str]) -> str:
    """Return a sentence about the files that were left alone, or nothing if none was."""
    if not names:
        return ""
    return (
        f" Passed over for having no log's ending: {first_few(names, 3)}. "
        "To read such a file, name it or use a glob."
    )
