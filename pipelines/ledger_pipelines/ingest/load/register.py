"""Keeps the manifest's register of log files: what each gave, and whose verdicts are exact."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from ledger_pipelines.ingest.find.discovery import LogPath, is_remote, source_name
from ledger_pipelines.ingest.find.recognition import local_path
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger.manifest import LedgerManifest, LogFile
from ledger_pipelines.text import listed


def update_register(run: Run, after: LedgerManifest) -> tuple[LedgerManifest, dict[str, str]]:
    """Return the manifest `after` this run with its entries for all logs and sources.

    Beside it are the files whose earlier rejections still stand, each with its name now.
    """
    lake, manifest, day = run.lake, run.manifest, run.day
    configured = {source_name(lake, source): str(source.kind) for source in run.config.sources}
    by_file: dict[int, list[Reading]] = defaultdict(list)
    for reading in run.readings:
        by_file[id(reading.file)].append(reading)
    logs: dict[str, LogFile] = {}
    carried = {}
    for file in run.files:
        readings = by_file[id(file)]
        if readings:
            logs[file.log.name] = _entry(readings, manifest.revision + 1, day)
        elif file.before:
            logs[file.log.name] = _renamed(file.before, file.log)
        if file.before and not any(map(_was_read, readings)):
            carried[file.before.name] = file.log.name
    for name, (source, refusal) in run.failures.items():
        if name in configured:
            before = next((log for log in manifest.logs if log.name == name), None)
            entry = before or LogFile(name, "", name, source.kind, manifest.revision + 1, day)
            logs[name] = _refused(entry, f"{name}: {refusal}", day)
            carried[name] = name
    read_again = {r.file.before.name for r in run.readings if r.file.before}
    met = {log.name for file in run.files for log in (file.before, file.displaced) if log}
    for log in manifest.logs:
        if log.name in met or log.name in logs:
            continue
        if (
            log.refused
            and not log.disputed
            and (run.files or run.failures)
            and _refusal_has_lapsed(lake, log, configured)
        ):
            if not log.stored:
                continue
            log = replace(log, refused=False, problem=None, problem_since=None)
        if log.copy_of in read_again:
            log = replace(log, stamp="")
        logs[log.name], carried[log.name] = log, log.name
    exact = {source_name(lake, source) for source in run.config.sources if source.exact}
    after = replace(
        after,
        logs=tuple(logs[name] for name in sorted(logs)),
        configured=configured,
        # These are exact on the config's word, as of their last reading.
        configured_exact=tuple(sorted(exact | {*manifest.configured_exact} - run.exact.keys())),
    )
    after = _declare_exact(after, run)
    run.notes += _exactness_notes(after, run)
    return after, carried


def _refusal_has_lapsed(lake: Lake, log: LogFile, configured: Collection[str]) -> bool:
    """Say whether a refusal has lapsed, because no source asks for the file or it is gone."""
    if log.source not in configured or not log.place or is_remote(log.name):
        return True
    return not local_path(lake, log).exists()


def _was_read(reading: Reading) -> bool:
    """Say whether a reading got as far as the file's rows."""
    return not reading.refusal or reading.quarantined > 0


def _refused(entry: LogFile, problem: str, day: date) -> LogFile:
    """Return the entry marked as refused, so that the next run tries the file again."""
    since = entry.problem_since or day
    return replace(entry, stamp="", refused=True, problem=problem, problem_since=since)


def _entry(readings: list[Reading], revision: int, day: date) -> LogFile:
    """Return the manifest's entry for the one file that these readings are of."""
    first, file = readings[0], readings[0].file
    name, kind = file.log.name, first.recipe.source.kind
    entry = file.before or LogFile(name, "", first.source, kind, revision, day)
    entry = _renamed(entry, file.log)
    if read := [reading for reading in readings if _was_read(reading)]:
        batches = dict(entry.batches)
        for batch, rows in (file.displaced.batches if file.displaced else {}).items():
            batches[batch] = batches.get(batch, 0) + rows
        inherited = dict.fromkeys(batches.keys() - entry.batches.keys(), "")
        for reading in read:
            for batch, rows in reading.replaced.items():
                if rows and (left := batches.pop(batch) - rows) > 0:
                    batches[batch] = left
            if reading.batch:
                batches[reading.batch] = batches.get(reading.batch, 0) + reading.stored
        problem = next((r.first_problem for r in read if r.first_problem), None)
        earlier = [log for log in (file.before, file.displaced) if log and log.batches]
        sources = {source for log in earlier for source in log.sources}
        sources |= {reading.source for reading in read if reading.batch}
        # Stored rows keep their mapping until a reading with rows is accepted.
        is_applied = any(r.usable for r in readings) and not any(r.refusal for r in readings)
        entry = replace(
            entry,
            source=first.source,
            former_sources=tuple(sorted(sources - {first.source})),
            exact=entry.exact and all(log.exact for log in earlier),
            read_on=day,
            kind=kind,
            revision=revision,
            stamp=file.stamp,
            mapping=file.mapping if is_applied else entry.mapping,
            signature=file.signature or entry.signature,
            origin=entry.origin or next((reading.origin for reading in read if reading.origin), ""),
            batches=batches,
            former_names=entry.former_names | inherited,
            open_batch=_open_batch(read, entry),
            copy_of=first.copy_of,
            wide=file.is_wide or (len(read) > 1 and "agent_id" in first.recipe.constants),
            set_agent=first.recipe.constants.get("agent_id", ""),
            disputed=(),
            usable=sum(reading.usable for reading in read),
            quarantined=sum(reading.quarantined for reading in read),
            problem=f"{name}, {problem}" if problem else None,
            problem_kind=(problem.line, problem.fault) if problem else None,
            problem_since=(entry.problem_since or day) if problem else None,
            refused=False,
        )
        if scaled := next((r for r in read if r.scale and r.usable and not r.scale_is_guess), None):
            entry = replace(entry, scale=scaled.scale, scale_column=scaled.recipe.claim_column)
    if refusal := next((reading.refusal for reading in readings if reading.refusal), None):
        disputed = tuple(key for reading in readings for key in reading.disputed)
        entry = replace(entry, disputed=disputed or (file.before or entry).disputed)
        return _refused(entry, f"{name}: {refusal}", day)
    return entry


def _renamed(entry: LogFile, log: LogPath) -> LogFile:
    """Return the entry under the file's present name. Its stored rows keep the name they have."""
    former = {batch: name for batch, name in entry.held_as().items() if name != log.name}
    return replace(entry, name=log.name, place=log.place, former_names=former)


def _open_batch(readings: list[Reading], entry: LogFile) -> str:
    """Return the batch that has the file's last line, if that may have been half written."""
    file = readings[0].file
    is_open = file.ends_in_mid_line
    if not file.log.is_remote:
        # What was added while the file was read may have been read in part.
        with suppress(OSError):
            is_open |= Path(file.log.address).stat().st_size > file.log.size >= 0
    earlier = entry.open_batch if file.continues else ""
    return next((r.batch for r in readings if r.batch), earlier) if is_open else ""


def _declare_exact(manifest: LedgerManifest, run: Run) -> LedgerManifest:
    """Return the manifest with what this run's sources say of their verdicts. A denial wins.

    Exactness is declared for a source and kept for each file, because a later run may reach the
    same file through another path, folder or glob.
    """
    said = dict.fromkeys((*manifest.declared_exact, *run.keyed), True) | run.exact
    declared = {source for source, exact in said.items() if exact}
    found = {file.log.name: file for file in run.files}

    def is_exact(log: LogFile) -> bool:
        file = found.get(log.name)
        sources = {*log.sources, *(file.named_by if file else ())}
        if answers := [run.exact[source] for source in sources & run.exact.keys()]:
            return all(answers)
        had_rows = file is None or (file.before is not None and bool(file.before.batches))
        return log.exact or (not had_rows and log.source in declared)

    logs = tuple(replace(log, exact=is_exact(log)) for log in manifest.logs)
    return replace(manifest, logs=logs, declared_exact=tuple(sorted(declared)))


def _exactness_notes(manifest: LedgerManifest, run: Run) -> Iterator[str]:
    """Yield a sentence where exactness applies without being asked for, or fails to apply."""
    exact, stored = manifest.exact_sources(), {r.source for r in run.readings if r.batch}
    if remembered := sorted(stored & exact - run.exact.keys() - run.keyed):
        yield (
            f"{listed(remembered)}: verdicts are taken as exact, as remembered. "
            "--no-exact takes that back."
        )
    found = {file.log.name for file in run.files}
    logs = [log for log in manifest.logs if log.batches]
    wanted = {source for log in logs if log.exact and log.name in found for source in log.sources}
    for source in sorted(wanted - exact):
        others = [log.name for log in logs if source in log.sources and not log.exact]
        yield (
            f"Warning: no verdict that was read through {source} counts as exact, because that "
            f"source also gave {listed(others)}. Declare all of it exact, or withdraw its batches "
            "and read the two kinds of file as separate sources."
        )
