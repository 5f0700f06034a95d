"""Composes the profile from one build's tables."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, product
from typing import Any

import msgspec
import polars as pl

from confidence_ledger.decoding import parse_profile
from confidence_ledger.profile import Policy
from confidence_ledger.scopes import Scope
from ledger_pipelines.config import Config
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.samples import Key
from ledger_pipelines.store.profiles import sealed

INPUTS = (
    "drift_status",
    "evidence_confidence",
    "historical_accuracy",
    "shipped_scoring",
    "agent_versions",
    "groups",
)


def compose(
    inputs: Inputs, other_versions: Sequence[Inputs] = (), paused: Collection[Scope] = ()
) -> dict[str, Any]:
    """Return the profile as plain JSON types, under a version that is a hash of its content.

    `other_versions` has the same tables for each further version that runs beside the newest.
    """
    groups: dict[Key, dict[str, Any]] = {
        key: entry | {"other_versions": []} for key, entry in _groups(inputs)
    }
    for key, entry in chain.from_iterable(map(_groups, other_versions)):
        groups[key]["other_versions"].append(entry)
    config = inputs.config
    lessons = inputs.frame(
        "evidence_confidence",
        *("experience_id", "confidence", "status"),
        *("support_count", "contradiction_count", "heuristic_version"),
    )
    content = {
        "as_of": inputs.as_of.isoformat(),
        "policy": _policy(config)._asdict(),
        "zones": [msgspec.structs.asdict(zone) for zone in config.zones],
        "weights": [
            {"agent_id": agent_id, "task_type": task_type, "weights": weights}
            for (agent_id, task_type), weights in config.scorer.scoped_weights.items()
        ],
        "scopes": _scopes(config),
        "formerly": config.former_names,
        "groups": list(groups.values()),
        "lessons": lessons.rows_by_key("experience_id", named=True, unique=True),
    }
    document = sealed(content, paused)
    # A profile that the scorer would refuse must fail the build, not the agents.
    parse_profile(document)
    return document


def _with_overlaps(scopes: Iterable[Scope]) -> list[Scope]:
    """Return the scopes, widest first, with each group in which an agent's and a task's meet."""
    named = set(scopes)
    agents = [agent for agent, task in named if agent and not task]
    tasks = [task for agent, task in named if task and not agent]
    return sorted(named.union(product(agents, tasks)), key=lambda s: (s[0] or "", s[1] or ""))


def _scopes(config: Config) -> list[dict[str, Any]]:
    """Return each scope's own settings in full, so that the scorer needs only the most specific."""
    entries = (
        e
        for e in config.groups
        if e.review_rate or e.tolerance or e.retired is not None or e.reviews_per_day is not None
    )
    scopes = []
    for agent, task in _with_overlaps((entry.agent_id, entry.task_type) for entry in entries):
        names = agent or "", task or ""
        pairs = list(zip(config.zones_of(*names), config.zones, strict=True))
        own = {
            key: {
                z.name: getattr(z, key)
                for z, usual in pairs
                if getattr(z, key) != getattr(usual, key)
            }
            for key in ("review_rate", "tolerance")
        }
        retired = bool(config.group_setting("retired", *names))
        scopes.append({"agent_id": agent, "task_type": task, **own, "retired": retired})
        if budget := config.group_setting("reviews_per_day", *names):
            # The scorer follows each record's `review_plan`. Approvals compare the budget itself.
            scopes[-1]["reviews_per_day"] = budget
    return scopes


def _policy(config: Config) -> Policy:
    """Return the settings of the config that the scorer needs."""
    return Policy(
        min_outcomes=config.trust.min_outcomes,
        min_nearby=config.trust.min_nearby,
        stale_after_days=config.trust.stale_after_days,
        waive_certification=config.scorer.waive_certification,
        history_weight=config.scorer.history_weight,
        lapse_days=config.floors.lapse_days,
    )


def _groups(inputs: Inputs) -> Iterator[tuple[Key, dict[str, Any]]]:
    """Yield each group's entry: its record, and what `shipped_scoring` says of its scores."""
    records = (
        inputs.frame("historical_accuracy")
        .select(
            *(*GROUP, "agent_version", "trust_basis", "graded_count", "labels_needed"),
            last_outcome_at=pl.col("last_graded_decision_at").dt.to_string("iso:strict"),
        )
        .join(inputs.frame("drift_status", *GROUP, "drift_open"), on=GROUP, maintain_order="left")
        .join(
            inputs.frame("groups").select(
                *GROUP, new_record_from=pl.col("next_baseline_date").cast(pl.String)
            ),
            on=GROUP,
            maintain_order="left",
        )
    )
    scores = inputs.frame("shipped_scoring").rows_by_key([*GROUP, "score"], named=True, unique=True)
    for record in records.iter_rows(named=True):
        key = record["agent_id"], record["task_type"]
        shipped, as_logged = scores[*key, "shipped"], scores.get((*key, "as_logged"))
        carried = ("historical_accuracy", "scored_from", "own_history", "signals", "raw_unknown")
        entry = {
            **record,
            **{name: shipped[name] for name in carried},
            **{
                name: json.loads(shipped[name] or "null")
                for name in ("weights", "learned", "signal_ranges")
            },
            "may_lack": json.loads(shipped["may_lack"]),
            "held_slices": json.loads(shipped["held_slices"] or "[]"),
            **_of_score(shipped),
            "as_logged": as_logged
            and _of_score(as_logged) | json.loads(as_logged["formula_in_force"]),
        }
        yield key, entry


def _of_score(row: dict[str, Any]) -> dict[str, Any]:
    """Return the calibrator, earned ranges and floors of one row of `shipped_scoring`."""
    zones, ends = row["zones"] or [], row["earned_ranges"]
    needed = [None if count is None else int(count) for count in row["floor_labels_needed"] or []]
    blocked = zip(zones, row["blocks"] or [], strict=True)
    return {
        "calibrator": {name: row[name] for name in ("method", "knots_x", "knots_y")},
        "earned_ranges": [ends[index : index + 2] for index in range(0, len(ends), 2)],
        "floor_labels_needed": dict(zip(zones, needed, strict=True)),
        "review_plan": row["review_plan"],
        "floors": dict(zip(zones, row["floors"] or [], strict=True)),
        "blocked_by": {zone: text.split(",") for zone, text in blocked if text},
    }
