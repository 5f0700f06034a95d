"""Says why one decision went where it went, on what was known then."""

import json
import re
import unicodedata
from collections.abc import Collection
from datetime import date, timedelta

import msgspec
import polars as pl

from confidence_ledger.profile import Profile
from confidence_ledger.scopes import read_former_names
from ledger_pipelines.config import Config
from ledger_pipelines.errors import LedgerError, UsageError
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.operations.explain.routing import named_profile, routing
from ledger_pipelines.operations.explain.verdicts import verdicts_of
from ledger_pipelines.outputs.findings import Row, read_table
from ledger_pipelines.schema import FIELDS_IN_EXTRA
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.approvals import ApprovalLog, read_log
from ledger_pipelines.store.builds import PublishedBuild, all_builds, latest_build
from ledger_pipelines.store.frames import look_up
from ledger_pipelines.store.profiles import StoredProfiles

_MOST_MATCHES = 100
_LOGGED = (
    *("id", "logged_id", "agent_id", "task_type", "source_file", "undated", "abstained"),
    *("claimed_confidence", "calibrated_confidence", "signals", "zone", "profile_version"),
    *("review_probability", "review_drawn", "decided_at", *FIELDS_IN_EXTRA, "slices"),
)
_RECORD = ("agent_version", "accuracy", "accuracy_low", "accuracy_high", "graded_count", "rests_on")
_ZONES = ("zone", "tolerance", "certified_floor", "error_rate", "graded_count", "automation_share")

#: The decision with this id, or else the graded rows that logged it.
_DECISIONS = """
select *, extra ->> 'slices' as slices from decisions
where id = $id or logged_id = $id
qualify id = $id or not bool_or(id = $id) over ()
order by agent_id, task_type, decided_at, id
"""
_QUARANTINED = """
select source_file, line, reason from rejected
where regexp_matches(raw, $pattern)
order by all
limit 10
"""
_SIMILAR_IDS = """
select distinct name, jaro_winkler_similarity(lower(name), lower($id)) as likeness
from (select unnest([id, logged_id]) as name from decisions)
where likeness >= 0.85
order by likeness desc, name
limit 3
"""


def explain(lake: Lake, config: Config, wanted: str) -> Row:
    """Return what the lake knows of an id. Its `status` is `found`, `several` or `quarantined`."""
    lake.require()
    wanted = unicodedata.normalize("NFC", wanted.strip())
    with lake.lock_if_writable():
        found = look_up(lake, _DECISIONS, id=wanted)
        if found.height > 1:
            matches = found.select("id", "agent_id", "task_type", "decided_at", "source_file")
            return {
                "status": "several",
                "id": wanted,
                "match_count": found.height,
                "matches": matches.head(_MOST_MATCHES).to_dicts(),
            }
        spellings = "|".join(map(re.escape, (wanted, json.dumps(wanted)[1:-1])))
        whole_word = rf"(^|[^\w.:-]|\":)({spellings})($|[^\w.:-])"
        quarantined = look_up(lake, _QUARANTINED, pattern=whole_word).to_dicts() if wanted else []
        if found.is_empty():
            if not quarantined:
                raise UsageError(
                    f"No decision in {lake.root} has the id “{wanted}”. {_hint(lake, wanted)}"
                )
            return {"status": "quarantined", "id": wanted, "quarantined": quarantined}

        decision = _described(found.select(_LOGGED).row(0, named=True), config)
        unknowns: list[str] = []
        profile = named_profile(decision, StoredProfiles(lake), unknowns)
        routed = routing(decision, profile, config, unknowns)
        try:
            log = read_log(lake)
        except LedgerError as error:
            log = ApprovalLog()
            unknowns.append(str(error))
        outcomes = look_up(lake, "from outcomes where decision_id = $id", id=decision["id"])
        if {decision["id"], decision["logged_id"]} & set(ledger.snapshot(lake).disputed):
            unknowns.append(
                "Two files use this id for different decisions, so no outcome that names it counts."
            )
        return {
            "status": "found",
            **decision,
            **routed,
            "approval": profile and _approval(log, decision),
            "evidence": profile and _evidence(lake, profile, log.derived, decision, unknowns),
            **verdicts_of(found, outcomes, config, latest_build(lake)),
            "quarantined": quarantined,
            "unknowns": unknowns,
        }


def _hint(lake: Lake, wanted: str) -> str:
    """Return where else an id that no decision has is found, or which ids it may be a slip for."""
    naming = look_up(
        lake, "select source_file from outcomes where decision_id = $id limit 1", id=wanted
    )
    if naming.height:
        return f"An outcome in {naming.item()} names it: read the log that holds the decision."
    if similar := look_up(lake, _SIMILAR_IDS, id=wanted)["name"].to_list():
        return f"Did you mean {' or '.join(similar)}?"
    return "If its log is new, run `confidence-ledger run` first."


def _described(logged: Row, config: Config) -> Row:
    """Return one decision's fields as logged, and its group's name now if that differs."""
    then = logged["agent_id"], logged["task_type"]
    now = read_former_names(config.former_names).group(*then)
    return logged | {
        "decided_at": None if logged["undated"] else logged["decided_at"],
        "signals": json.loads(logged["signals"] or "{}"),
        "now_called": None if now == then else dict(zip(GROUP, now, strict=True)),
    }


def _approval(log: ApprovalLog, decision: Row) -> Row | None:
    """Return the approval of a decision's profile; for a derived one, the one then in force."""
    version, at = decision["profile_version"], decision["decided_at"]
    before = tuple(each for each in log.actions if at and each.at <= at)
    versions = ApprovalLog(before).approvals()[-1:] if version in log.derived else [version]
    given = [each for each in log.actions if each.action == "approve" and each.version in versions]
    if not given:
        return None
    action = next((each for each in reversed(given) if each in before), given[0])
    return {
        "by": action.by,
        "at": action.at,
        "version": action.version,
        "before_decision": action in before if at else None,
    }


def _evidence(
    lake: Lake, profile: Profile, derived: Collection[str], decision: Row, unknowns: list[str]
) -> Row | None:
    """Return the group's record and certificates on the profile's day, if the lake keeps them."""
    assert profile.day_end
    day = (profile.day_end - timedelta(days=1)).date()
    builds = [build for build in all_builds(lake) if build.as_of == day]
    rebuild = f"`confidence-ledger backfill --from {day} --to {day}` estimates them anew."
    then = profile.former_names.group(decision["agent_id"], decision["task_type"])
    names = [*filter(None, [dict(zip(GROUP, then, strict=True)), decision["now_called"]])]
    try:
        own = [build for build in builds if build.manifest().profile_version == profile.version]
        if not own and profile.version in derived and _published_once(lake, day, derived):
            own = [build for build in builds if build.manifest().profile_version]
        if not builds:
            unknowns.append(f"The figures of {day} are no longer kept. {rebuild}")
            return None
        build = own[0] if own else builds[-1]
        records = _rows_of(build, "historical_accuracy", names).select(_RECORD).to_dicts()
        zones = _rows_of(build, "zone_thresholds", names).select(*_ZONES, "blocked_by", "reason")
    except (LedgerError, msgspec.DecodeError) as error:
        unknowns.append(f"The figures of {day} cannot be read: {error}")
        return None
    if not records:
        unknowns.append(f"The build of {day} has no figures for this agent and task.")
        return None
    if decision["agent_version"] not in (None, records[0]["agent_version"]):
        unknowns.append(f"The tables of {day} are about another version of this agent.")
        return None
    if not own:
        unknowns.append(
            f"The build that made this profile is gone or unknown. The figures for {day} are from "
            "that day's last build, which may have had other records or settings."
        )
    return {
        "build": build.path.name,
        "as_of": day,
        "original": bool(own),
        **records[0],
        "zones": zones.to_dicts(),
    }


class _Records(msgspec.Struct):
    as_of: date
    groups: msgspec.Raw


def _published_once(lake: Lake, day: date, derived: Collection[str]) -> bool:
    """Return whether a day only ever had one set of records, from which all its profiles come."""
    stored = StoredProfiles(lake)
    found = (msgspec.json.decode(stored[v], type=_Records) for v in stored if v not in derived)
    records = [msgspec.json.decode(each.groups) for each in found if each.as_of == day]
    return all(each == records[0] for each in records)


def _rows_of(build: PublishedBuild, table: str, names: list[Row]) -> pl.DataFrame:
    """Return a table's rows for a group, under the first of its names that the build knew."""
    rows = read_table(build, table)
    return next((own for name in names if (own := rows.filter(**name)).height), rows.clear())
