"""Writes a simulated profile for each day, of the size and shape that a night publishes.

A group's historical accuracy wanders from day to day, and every 120 days it gets new weights.
"""

import json
import math
from datetime import date
from pathlib import Path
from typing import Any

from confidence_ledger.decoding import FORMAT, profile_version
from confidence_ledger.profile import EARNED, Policy
from confidence_ledger.weighting import HISTORY

_SIGNALS = ("prior", "source", "format", "range")
_HISTORY_SHARE = 0.2
_DAYS_BETWEEN_WEIGHTS = 120
_KNOTS = [round(0.01 + 0.98 * math.sqrt(step / 25), 8) for step in range(26)]
_RECORD = {
    "calibrator": {
        "method": "pooled",
        "knots_x": _KNOTS,
        "knots_y": [round(knot**1.5, 8) for knot in _KNOTS],
    },
    "earned_ranges": [[0.25, 1.0]],
    "floors": {"auto_approve": 0.91, "log_and_proceed": 0.6},
    "floor_labels_needed": {"auto_approve": 0, "log_and_proceed": 0},
    "blocked_by": {},
}
_COMMON = {
    "format": FORMAT,
    "policy": Policy()._asdict(),
    "zones": [
        {"name": "reject", "floor": 0.0, "review_rate": 1.0, "tolerance": None},
        {"name": "human_review", "floor": 0.3, "review_rate": 1.0, "tolerance": None},
        {"name": "log_and_proceed", "floor": 0.6, "review_rate": 0.3, "tolerance": 0.25},
        {"name": "auto_approve", "floor": 0.91, "review_rate": 0.1, "tolerance": 0.05},
    ],
    "weights": [],
    "lessons": {},
}


def write_profile(folder: Path, day: date, groups: int) -> tuple[str, list[list[float]]]:
    """Write the day's profile, and return its version and each group's formula.

    A formula is the weights of the four signals, and then what the historical accuracy adds.
    """
    entries = [_group(number, day) for number in range(groups)]
    document = _COMMON | {"as_of": day.isoformat(), "groups": entries}
    version = profile_version(document)
    folder.mkdir(exist_ok=True)
    (folder / f"{version}.json").write_text(json.dumps(document | {"version": version}))
    return version, [
        [*map(entry["weights"].get, _SIGNALS), _HISTORY_SHARE * entry["historical_accuracy"]]
        for entry in entries
    ]


def _group(number: int, day: date) -> dict[str, Any]:
    """Return one group's entry in the day's profile."""
    moved = (day.toordinal() + number) // _DAYS_BETWEEN_WEIGHTS % 5 / 50
    weights = [round(weight, 2) for weight in (0.32 - moved, 0.24 + moved, 0.16, 0.08)]
    return _RECORD | {
        "agent_id": f"agent-{number // 10}",
        "task_type": f"task-{number % 10}",
        "trust_basis": EARNED,
        "graded_count": 4000,
        "labels_needed": 0,
        "last_outcome_at": f"{day}T00:00:00+00:00",
        "drift_open": False,
        "historical_accuracy": 0.8 + 0.03 * math.sin(number + day.toordinal() / 30),
        "weights": dict(zip(_SIGNALS, weights, strict=True)) | {HISTORY: _HISTORY_SHARE},
        "as_logged": _RECORD,
        "scored_from": "signals",
        "own_history": False,
        "agent_version": None,
        "other_versions": [],
        "new_record_from": None,
        "signals": [*_SIGNALS, HISTORY],
        "may_lack": [],
        "raw_unknown": True,
    }
