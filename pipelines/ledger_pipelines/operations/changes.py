"""What adopting a profile would change: its settings, and last week's zones replayed under it."""

import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, time
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from confidence_ledger import Scorer
from confidence_ledger.checks import signal_name
from confidence_ledger.profile import Profile
from confidence_ledger.scorer import scorer_of
from confidence_ledger.weighting import HISTORY
from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.operations.lookups import known_name
from ledger_pipelines.operations.profile_diff import (
    RECORD_KEY,
    RecordKey,
    decoded,
    load_profile,
    settings_of,
    weights_of,
)
from ledger_pipelines.operations.query import add_views
from ledger_pipelines.outputs.findings import Row
from ledger_pipelines.queries import stored_query
from ledger_pipelines.store import Lake
from ledger_pipelines.store.builds import require_latest
from ledger_pipelines.store.ledger.extra import logged_slices
from ledger_pipelines.store.profiles import StoredProfiles


def changes(
    lake: Lake, config: Config, old: str | None, new: str | None, agent_id: str | None = None
) -> Row:
    """Return what going from profile `old` to `new` would change in last week's decisions.

    Each is a version or a file. By default `old` is what each group names, and `new` the latest.
    The groups with the most decisions changing zone come first, and each version stands by itself.
    """
    published = require_latest(lake).profile()
    latest = decoded(published, "latest/profile.json")
    after = load_profile(lake, new) if new else latest
    given = load_profile(lake, old) if old else None
    document = json.loads(published)
    entries = {(group["agent_id"], group["task_type"]): group for group in document["groups"]}
    if agent_id is not None:
        agent_id = known_name(
            agent_id, (agent for agent, _ in entries), "agent in the latest profile"
        )
    now = datetime.combine(datetime.fromisoformat(document["as_of"]), time.max, UTC)

    with TemporaryDirectory() as spill, engine.connect(config.engine, Path(spill)) as connection:
        add_views(connection, lake)
        rows = (
            connection.sql(stored_query("last_weeks_decisions"), params={"agent": agent_id})
            .pl()
            .iter_rows(named=True)
        )
    groups = []
    for version, users in groupby(rows, itemgetter("newest_version")):
        before = given or (load_profile(lake, version) if version in StoredProfiles(lake) else None)
        for (agent, task, logged_version), decisions in groupby(users, itemgetter(*RECORD_KEY)):
            key, main = (agent, task, signal_name(logged_version) or None), entries[agent, task]
            others = main.get("other_versions") or []
            entry = next((each for each in others if each.get("agent_version") == key[2]), main)
            change = _replay(key, list(decisions), before, after, entry, config, now)
            if before is None and not entry["as_logged"]:
                # The latest profile changes nothing, so it holds the weights behind the log.
                change["before"] = replace(change["before"], weights=weights_of(latest, key))
            groups.append(change)
    groups.sort(
        key=lambda g: (-g["zone_change_share"] * g["decisions"], g["agent_id"], g["task_type"])
    )
    total = sum(group["decisions"] for group in groups)
    moved = sum(group["zone_change_share"] * group["decisions"] for group in groups)
    return {
        "version": after.version,
        "decisions": total,
        "zone_change_share": moved / total if total else None,
        "groups": groups,
    }


class _Routed(NamedTuple):
    zone: str
    review_probability: float | None
    confidence: float | None


def _replay(
    key: RecordKey,
    decisions: list[Row],
    before: Profile | None,
    after: Profile,
    entry: Row,
    config: Config,
    now: datetime,
) -> Row:
    """Return how one group's decisions fare under `after`, against `before` or else the log."""
    old, new = before and scorer_of(before, draw=lambda: 0.0), scorer_of(after, draw=lambda: 0.0)
    rates = {zone.name: zone.review_rate for zone in config.zones_of(*key[:2])}
    pairs = []
    for decision in decisions:
        from_signals = entry["scored_from"] == "signals" or decision["score"] is None
        logged = json.loads(decision["signals"] or "{}") if from_signals else {}
        signals = {name: value for name, value in logged.items() if signal_name(name)}
        if not entry["own_history"] and signals.keys() != {HISTORY}:
            signals.pop(HISTORY, None)
        if old:
            was = _route(old, key, decision, signals, now)
        else:
            zone, chance = decision["zone"], decision["review_probability"]
            was = _Routed(zone, rates.get(zone) if chance is None else chance, decision["score"])
        pairs.append((was, _route(new, key, decision, signals, now)))

    moves = Counter((was.zone, then.zone) for was, then in pairs if was.zone != then.zone)
    reviews_before, reviews_after = (
        [routed.review_probability for routed in side] for side in zip(*pairs, strict=True)
    )
    shifts = [
        abs(was.confidence - then.confidence)
        for was, then in pairs
        if was.confidence is not None and then.confidence is not None
    ]
    count, size = decisions[0]["decisions"], len(decisions)
    return {
        **dict(zip(RECORD_KEY, key, strict=True)),
        "decisions": count,
        "replayed": size,
        "before": settings_of(before, key, config, now),
        "after": settings_of(after, key, config, now),
        "zone_change_share": moves.total() / size,
        "moves": [(*move, moved / size) for move, moved in moves.most_common()],
        # The log may not say how a zone was reviewed.
        "reviews_before": None if None in reviews_before else sum(reviews_before) * (count / size),
        "reviews_after": sum(reviews_after) * (count / size),
        "confidence_change": sum(shifts) / max(len(shifts), 1),
    }


def _route(scorer: Scorer, key: RecordKey, decision: Row, signals: Row, now: datetime) -> _Routed:
    """Return the zone, chance of review and confidence that `scorer` gives a logged decision."""
    agent_id, task_type, version = key
    slices, score = logged_slices(decision["slices"]), None
    scored = partial(
        scorer.score, agent_id, task_type, slices=slices, agent_version=version, at=now
    )
    if any(value is not None for value in signals.values()):
        score = scored(signals)
    if decision["score"] is not None and not (score and score.has_score):
        # The profile cannot have made this claim, so the caller gave it.
        score = scored(raw=decision["score"])
    if score is None:
        return _Routed(decision["zone"], 1.0, None)
    confidence = score.confidence if score.has_score else None
    if decision["forced"]:
        # A red flag sends a decision to review under any profile.
        return _Routed(decision["zone"], 1.0, confidence)
    return _Routed(score.zone, score.review_probability, confidence)
