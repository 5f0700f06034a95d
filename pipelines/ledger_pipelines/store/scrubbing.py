"""Takes erased text out of all that was built from the ledger, and finds what is left of it.

No table is known here by name. Every column of text and every JSON document is searched.
"""

import html
import json
import re
import shutil
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl

from confidence_ledger.decoding import decode_profile, profile_version
from confidence_ledger.profile import ProfileError, slice_digest
from ledger_pipelines.store.builds import MANIFEST
from ledger_pipelines.store.folder import SUCCESSOR, Lake
from ledger_pipelines.store.journal import FileFacts, Put, Remove, Step, describe
from ledger_pipelines.store.ledger.free_text import Replacements

_DRAFT_NAME = re.compile(r"[0-9a-f]{32}\.tmp")
# Names that the ledger keeps, and our own words. A value that happens to equal one leaves it be.
_KEPT = {
    *("agent_id", "task_type", "decision_id", "agent_version", "experience_id", "judge_version"),
    *("reviewer_id", "source", "signal", "signals", "weights", "zone", "zones", "verifier"),
    *("kind", "severity", "status", "method", "trust_basis", "scored_from", "blocked_by"),
    *("as_of", "last_outcome_at", "new_record_from"),
}
_OUR_KEY = re.compile("[a-z_]+")
_NO_REPORT = b"""<!doctype html><meta charset="utf-8"><title>Report removed</title>
<p>This report held text that was erased. The next <code>confidence-ledger run</code> writes one.
"""


class Scrubbing:
    """The journal's steps that replace each built file which holds erased text."""

    def __init__(
        self, lake: Lake, replacements: Replacements, decisions: Collection[str], scratch: Path
    ) -> None:
        self._lake, self._scratch = lake, scratch
        self._replacements, self._decisions = replacements, list(decisions)
        # A profile's hash of a slice's value would confirm a guess of it, so that goes too.
        self._digests = {
            slice_digest(text): slice_digest(new)
            for text in replacements.spellings
            if (new := replacements.made_in(text)) != text
        }
        self.steps: list[Step] = []
        #: The files that change.
        self.files: list[Path] = []
        #: The new version of each profile that held erased text.
        self.versions: dict[str, str] = {}
        # By a file's name and digest, what follows it. Where links are refused, a build has copies.
        self._successors: dict[tuple[str, str], tuple[str, Path, FileFacts]] = {}
        self._retired: list[Step] = []
        for path in sorted(lake.profiles.glob("[!.]*.json")):
            self._scrub_stored_profile(path)
        # Any other folder may hold the user's own logs, which are only searched.
        folders = (lake.builds, lake.latest, lake.history, lake.approved, lake.state)
        built = [path for path in _files(lake) if any(map(path.is_relative_to, folders))]
        for path in sorted(built, key=lambda path: path.name == MANIFEST):
            self._scrub(path)
        self.steps += self._retired

    def _scrub_stored_profile(self, path: Path) -> None:
        """Store a changed profile under its new version, and let the old version lead there."""
        if (document := self._document(path)) is not None:
            version = self.versions[path.stem] = document["version"]
            self.files.append(path)
            self.steps += [
                Put(self._lake.profile_path(version), json.dumps(document).encode()),
                Put(path.with_suffix(SUCCESSOR), version.encode()),
            ]
            self._retired.append(Remove(path))

    def _scrub(self, path: Path) -> None:
        """Add the steps for one file, if it holds erased text."""
        name, draft = path.name, self._scratch / uuid.uuid4().hex
        if path.suffix == ".parquet" and (rows := self._table(path)) is not None:
            rows.write_parquet(draft, compression="snappy", row_group_size=61_440)
            name = f"{name.partition('-')[0]}-{draft.name}.parquet"
        elif path.suffix == ".json" and (document := self._document(path)) is not None:
            draft.write_text(json.dumps(document))
        elif path.suffix == ".html" and self._replacements.are_in(_text(path)):
            draft.write_bytes(_NO_REPORT)
        else:
            return
        key = (path.name, describe(path)["sha256"])
        name, first, _ = self._successors.setdefault(key, (name, draft, describe(draft)))
        if first != draft:
            shutil.copyfile(first, draft)
        self.files.append(path)
        self.steps += [Remove(path)] * (name != path.name) + [Put(path.with_name(name), draft)]

    def _table(self, path: Path) -> pl.DataFrame | None:
        """Return a table's rows without erased text, or None if they hold none."""
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema, changes = scan.collect_schema(), {}
        for name, texts in _columns_of_text(scan, self._replacements, but=_KEPT):
            if new := {old: t for old in texts if (t := self._replacements.made_in(old)) != old}:
                column = pl.col(name)
                is_list = schema[name] == pl.List
                changes[name] = (
                    column.list.eval(pl.element().replace(new)) if is_list else column.replace(new)
                )
        rows = scan.with_columns(**changes)
        if "decision_id" in schema and "evidence_sources" in schema:
            theirs, tags = pl.col("decision_id").is_in(self._decisions), pl.col("evidence_sources")
            if not scan.filter(theirs, tags.is_not_null()).head(1).collect().is_empty():
                return rows.with_columns(pl.when(~theirs).then(tags)).collect()
        return rows.collect() if changes else None

    def _document(self, path: Path) -> Any:
        """Return a JSON file's content without erased text, or None if it holds none."""
        try:
            old = json.loads(path.read_bytes())
        except ValueError:
            return None  # `verify` reports a damaged file, and `find` whatever it holds.
        if isinstance(old, dict) and "sha256" in old:
            return None  # A sealed record of what people did, which holds only names and versions.
        if path.name == MANIFEST and "files" in old:
            new = old | {"files": dict(self._listed(*entry) for entry in old["files"].items())}
            new["profile_version"] = self.versions.get(v := old["profile_version"], v)
        else:
            new = self._scrubbed(old)
        return None if new == old else new

    def _listed(self, name: str, facts: FileFacts) -> tuple[str, FileFacts]:
        """Return a manifest's entry for a file, or for the one that follows it."""
        folder, slash, file = name.rpartition("/")
        new, _, facts = self._successors.get((file, facts["sha256"]), (file, None, facts))
        return folder + slash + new, facts

    def _scrubbed(self, value: Any) -> Any:
        """Return a JSON value without erased text. A profile that changes gets a new version."""
        if isinstance(value, str):
            known = self.versions.get(value) or self._digests.get(value)
            return known or self._replacements.made_in(value)
        if isinstance(value, list):
            return [self._scrubbed(member) for member in value]
        if not isinstance(value, dict):
            return value
        new = {
            key if _OUR_KEY.fullmatch(key) else self._scrubbed(key): (
                member if key in _KEPT else self._scrubbed(member)
            )
            for key, member in value.items()
        }
        if new.get("held_slices") != value.get("held_slices"):
            # The scorer can no longer tell that slice from the rest, so no floor holds.
            for score in filter(None, (new, new.get("as_logged"))):
                score.pop("sliced", None)
                score["floors"] = dict.fromkeys(score["floors"])
        if new != value and {"version", "groups"} <= value.keys():
            new["version"] = profile_version(new)
            if "sequence" in new:
                new["sequence"] += 1
            try:
                decode_profile(json.dumps(new).encode(), "the profile")
            except ProfileError:
                return value  # Agents must be able to load it. `find` reports what it holds.
        return new


def leftovers(lake: Lake) -> list[Remove]:
    """Return the steps that delete caches, and drafts that a crash left. Any may hold text."""
    staged = (path for path in lake.staging.iterdir() if path.name != "scratch")
    drafts = (
        p for p in _files(lake) if _DRAFT_NAME.fullmatch(p.name) and lake.staging not in p.parents
    )
    return [Remove(path) for path in (*staged, *drafts)]


def find(lake: Lake, value: str) -> list[str]:
    """Return each file of the lake that holds `value`, with the column where it has columns."""
    sought, places = Replacements({value: ""}), []
    for path in _files(lake):
        name = path.relative_to(lake.root).as_posix()
        if sought.are_in(name):
            places.append(f"{name}, in its name")
        try:
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            columns = _columns_of_text(scan, sought) if path.suffix == ".parquet" else ()
            places += [
                f"{name}, column {c}" for c, texts in columns if any(map(sought.are_in, texts))
            ]
        except pl.exceptions.PolarsError:
            places.append(f"{name}, perhaps: it is damaged and could not be searched")
        if path.suffix != ".parquet" and sought.are_in(_text(path)):
            places.append(name)
        elif path.suffix == ".json" and slice_digest(value) in _text(path):
            places.append(f"{name}, as the hash of a slice's value")
    return places


def _text(path: Path) -> str:
    """Return a file's text, and for a page also what its escapes stand for."""
    text = path.read_bytes().decode("utf-8", "replace")
    return text + html.unescape(text) if path.suffix == ".html" else text


def _files(lake: Lake) -> list[Path]:
    """Return the lake's files. What a link shows is found where it lies."""
    return sorted(path for path in lake.root.rglob("*") if path.is_file() and not path.is_symlink())


def _columns_of_text(
    scan: pl.LazyFrame, sought: Replacements, but: Collection[str] = ()
) -> list[tuple[str, list[str]]]:
    """Return each column of text or of lists of text, with its values that may hold sought text."""
    columns = [
        pl.col(name) if kind == pl.String else pl.col(name).explode()
        for name, kind in scan.collect_schema().items()
        if name not in but and kind in (pl.String, pl.List(pl.String))
    ]
    spellings = pl.lit(sought.spellings, pl.List(pl.String))
    near = (c.filter(c.str.contains_any(spellings)).unique().implode() for c in columns)
    return [(column.name, column[0].to_list()) for column in scan.select(near).collect()]
