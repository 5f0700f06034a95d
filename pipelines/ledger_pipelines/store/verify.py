"""Checks every file of a lake against the manifests."""

from collections.abc import Iterator
from pathlib import Path

from confidence_ledger.decoding import read_profile
from confidence_ledger.profile import ProfileError
from ledger_pipelines.errors import LedgerError
from ledger_pipelines.store import journal, ledger
from ledger_pipelines.store.approvals import LOG, between_actions, read_log
from ledger_pipelines.store.builds import PROFILE, builds_by_day, read_manifest
from ledger_pipelines.store.folder import Lake, if_writable
from ledger_pipelines.store.journal import FileFacts, find_damage
from ledger_pipelines.store.publishing import lost_links
from ledger_pipelines.text import counted


def verify(lake: Lake) -> list[str]:
    """Return one sentence for each file that is missing, cut, altered or stray."""
    lake.require()
    try:
        with lake.lock_if_writable():
            with if_writable(journal.turn(lake.root)):
                if journal.is_unfinished(lake.root):
                    return [
                        "A change to the lake is unfinished, and finishing it needs write access. "
                        "Verify a writable copy, or wait for the run that is making it."
                    ]
            return [*ledger.verify(lake), *between_actions(lake, lambda: verify_published(lake))]
    except LedgerError as error:
        # Taking the lock finishes an interrupted change, whose journal may be what is damaged.
        return [str(error)]


def verify_published(lake: Lake) -> list[str]:
    """Return one sentence for each missing, cut, altered or stray file of the builds."""
    lost = lost_links(lake)
    problems = [*_verify_latest(lake, lost), *_verify_history(lake, lost), *_verify_profiles(lake)]
    problems += [problem for problem in _verify_approved(lake) if problem not in problems]
    if lost:
        problems.append(
            f"The lake lacks {counted(len(lost), 'link')} from `latest` and `history/` to "
            "`builds/`, as after a copy that leaves out symbolic links. `confidence-ledger run` "
            "puts links back."
        )
    return problems


def _verify_latest(lake: Lake, lost: dict[Path, Path]) -> Iterator[str]:
    """Yield each way in which `latest`, or its build if the link is lost, is not as recorded."""
    folder = lost.get(lake.latest, lake.latest)
    if not lake.latest.is_symlink() and not lake.latest.exists() and not builds_by_day(lake):
        return
    try:
        manifest = read_manifest(folder)
    except LedgerError as error:
        yield str(error)
        return
    expected = {folder / name: facts for name, facts in manifest.files.items()}
    found = list(folder.glob("*/[!.]*.parquet"))
    yield from _compare(lake, expected, found, f"Build {manifest.as_of} again.")


def _verify_history(lake: Lake, lost: dict[Path, Path]) -> Iterator[str]:
    """Yield each way in which a day of `history/` differs from its build's manifest."""
    for day, build in builds_by_day(lake).items():
        try:
            manifest = build.manifest()
        except LedgerError as error:
            yield str(error)
            continue
        links = {table: lake.history / table / day.isoformat() for table in manifest.history_tables}
        expected = {
            lost.get(links[table], links[table]) / file: facts
            for name, facts in manifest.files.items()
            for table, _, file in [name.partition("/")]
            if table in links
        }
        folders = {path.parent for path in expected}
        found = [path for folder in folders for path in folder.glob("[!.]*.parquet")]
        yield from _compare(lake, expected, found, f"Build {day} again.")
        version = manifest.profile_version
        if version and not lake.profile_path(version).exists():
            yield f"profiles/{version}.json is missing. Restore it from a backup."


def _verify_profiles(lake: Lake) -> Iterator[str]:
    """Yield a sentence for each stored profile that is damaged or misnamed."""
    for path in sorted(lake.profiles.glob("[!.]*.json")):
        try:
            if read_profile(path).version != path.stem:
                yield f"profiles/{path.name} holds another version. Restore it from a backup."
        except ProfileError as error:
            yield str(error)


def _verify_approved(lake: Lake) -> Iterator[str]:
    """Yield a sentence for each fault of `approved/`, and each profile of it that is lost."""
    try:
        log = read_log(lake)
    except LedgerError as error:
        yield str(error)
        return
    if (lake.approved / LOG).exists():
        try:
            read_profile(lake.approved / PROFILE)
        except ProfileError:
            yield (
                "approved/profile.json is missing or damaged. `confidence-ledger profile approve` "
                "writes it again. A run does too, but then it automates nothing until approved."
            )
    for version in sorted({*log.derived, *(each.version for each in log.actions if each.version)}):
        if not lake.profile_path(version).exists():
            yield f"profiles/{version}.json is missing. Restore it from a backup."


def _compare(
    lake: Lake, expected: dict[Path, FileFacts], found: list[Path], fix: str
) -> Iterator[str]:
    """Yield a sentence for each expected file that is damaged, and each other one found."""
    for path, facts in expected.items():
        if damage := find_damage(path, facts):
            yield f"{path.relative_to(lake.root)} {damage}. {fix}"
    for path in sorted(set(found) - set(expected)):
        yield f"{path.relative_to(lake.root)} is in no manifest. Move it out of the lake."
