"""Keeps the manifest's register of log files, by which the next run knows them."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from ledger_pipelines.ingest.find.discovery import LogPath, is_remote
from ledger_pipelines.ingest.find.recognition import local_path
from ledger_pipelines.ingest.find.worklist import Reading, Worklist
from ledger_pipelines.store import Lake
from ledger_pipelines.store.ledger.manifest import LedgerManifest, LogFile


@dataclass(frozen=True)
class Register:
    logs: tuple[LogFile, ...]
    #: The files whose earlier rejections still stand, each with its name now.
    carried: dict[str, str]


def update_register(
    lake: Lake, worklist: Worklist, manifest: LedgerManifest, configured: Collection[str], day: date
) -> Register:
    """Return the manifest's entries for all logs as they stand after this run."""
    by_file: dict[int, list[Reading]] = defaultdict(list)
    for reading in worklist.readings:
        by_file[id(reading.file)].append(reading)
    logs: dict[str, LogFile] = {}
    carried = {}
    for file in worklist.files:
        readings = by_file[id(file)]
        if readings:
            logs[file.log.name] = _entry(readings, manifest.revision + 1, day)
        elif file.before:
            logs[file.log.name] = _renamed(file.before, file.log)
        if file.before and not any(map(_was_read, readings)):
            carried[file.before.name] = file.log.name
    for name, (source, refusal) in worklist.failures.items():
        if name in configured:
            before = next((log for log in manifest.logs if log.name == name), None)
            entry = before or LogFile(name, "", name, source.kind, manifest.revision + 1, day)
            logs[name] = _refused(entry, f"{name}: {refusal}", day)
            carried[name] = name
    read_again = {r.file.before.name for r in worklist.readings if r.file.before}
    met = {log.name for file in worklist.files for log in (file.before, file.displaced) if log}
    for log in manifest.logs:
        if log.name in met or log.name in logs:
            continue
        if (
            log.refused
            and not log.disputed
            and (worklist.files or worklist.failures)
            and _is_given_up(lake, log, configured)
        ):
            if not log.stored:
                continue
            log = replace(log, refused=False, problem=None, problem_since=None)
        if log.copy_of in read_again:
            log = replace(log, stamp="")
        logs[log.name], carried[log.name] = log, log.name
    return Register(tuple(logs[name] for name in sorted(logs)), carried)


def _is_given_up(lake: Lake, log: LogFile, configured: Collection[str]) -> bool:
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
        problem = next((f"{name}, {r.first_problem}" for r in read if r.first_problem), None)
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
            problem=problem,
            problem_since=(entry.problem_since or day) if problem else None,
            refused=False,
        )
        if scaled := next((r for r in read if r.scale and r.usable and not r.scale_is_guess), None):
            entry = replace(entry, scale=scaled.scale, scale_column=scaled.scale_column)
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
