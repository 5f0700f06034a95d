import json
from datetime import UTC, datetime

import pytest

from confidence_ledger import Scorer
from confidence_ledger.decoding import FORMAT, profile_version
from confidence_ledger.zones import DEFAULT_ZONES


@pytest.fixture
def write_profile(tmp_path):
    """Writes a profile whose one group has earned everything; keywords change that group.

    Each of `others` is the changes that make one more version's entry.
    """

    def write(top=None, others=(), **changes):
        now = datetime.now(UTC)
        group = {
            "agent_id": "reader",
            "task_type": "totals",
            "trust_basis": "EARNED",
            "graded_count": 412,
            "labels_needed": 0,
            "last_outcome_at": now.isoformat(),
            "historical_accuracy": None,
            "weights": None,
            "calibrator": {"method": "isotonic", "knots_x": [0.5, 1.0], "knots_y": [0.4, 0.8]},
            "floors": {"log_and_proceed": 0.6, "auto_approve": 0.93},
            "earned_ranges": [[0.0, 1.0]],
        }
        if others:
            changes["other_versions"] = [group | other for other in others]
        document = {
            "format": FORMAT,
            "as_of": now.date().isoformat(),
            "policy": {},
            "zones": [zone._asdict() for zone in DEFAULT_ZONES],
            "weights": [],
            "groups": [group | changes],
            "lessons": {},
        } | (top or {})
        path = tmp_path / "profile.json"
        path.write_text(json.dumps(document | {"version": profile_version(document)}))
        return path

    return write


@pytest.fixture
def scoring(write_profile):
    """The same, as a function that scores that group."""

    def load(top=None, draw=None, **changes):
        scorer = Scorer.load(write_profile(top, **changes), draw=draw)
        return lambda **given: scorer.score("reader", "totals", **given)

    return load
