"""What the scorer costs an agent: `python benchmarks/scorer_speed.py`.

The import is timed in fresh interpreters, with bytecode compiled. Calls are timed in batches, under
a simulated profile of 1,000 groups with 200 knots each. Each figure is the median of its repeats.
"""

import compileall
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import confidence_ledger
from confidence_ledger import Recorder, Scorer
from confidence_ledger.decoding import FORMAT, profile_version
from confidence_ledger.zones import DEFAULT_ZONES

SIGNALS = {"method_prior": 0.9, "source_presence": 1.0, "format": 1.0, "outlier": 0.9}
LOGGED = {"log_probability": -0.3, "length": 412, "entropy": 1.2, "agreement": 0.8}


def import_seconds() -> float:
    """The import alone. `-S` keeps site hooks from loading part of the standard library first."""
    package = Path(confidence_ledger.__file__).parent
    compileall.compile_dir(package, quiet=1)
    program = (
        "import sys, time; sys.path.insert(0, sys.argv[1]); start = time.perf_counter(); "
        "import confidence_ledger; print(time.perf_counter() - start)"
    )
    command = [sys.executable, "-S", "-c", program, str(package.parent)]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(15))


def call_seconds(call: Callable[[], object], batch: int = 200, repeats: int = 101) -> float:
    """The time of one call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times)


def write_profile(path: Path) -> None:
    """A profile in which every group has earned automation."""
    knots = [step / 199 for step in range(200)]
    record = {
        "task_type": "task",
        "trust_basis": "EARNED",
        "graded_count": 5000,
        "labels_needed": 0,
        "last_outcome_at": None,
        "historical_accuracy": 0.95,
        "weights": None,
        "agent_version": "v7",
        "signals": [*SIGNALS],
        "may_lack": [["outlier"]],
        "calibrator": {"method": "isotonic", "knots_x": knots, "knots_y": [x**2 for x in knots]},
        "floors": {"log_and_proceed": 0.6, "auto_approve": 0.9},
        "earned_ranges": [[0.3, 1.0]],
    }
    steps = range(-5, 6)
    parts = {
        name: {
            "knots_x": [value + step - 0.5 for step in steps],
            "knots_y": [step / 10 for step in steps],
            "missing": 0.0,
        }
        for name, value in LOGGED.items()
    }
    learner = record | {
        "agent_id": "learner",
        "learned": {"intercept": 3.0, "parts": parts},
        "signals": [*LOGGED],
        "signal_ranges": {name: [value - 9, value + 9] for name, value in LOGGED.items()},
    }
    document = {
        "format": FORMAT,
        "as_of": datetime.now(UTC).date().isoformat(),
        "policy": {},
        "zones": [zone._asdict() for zone in DEFAULT_ZONES],
        "weights": [],
        "groups": [learner, *({"agent_id": f"agent-{n}", **record} for n in range(999))],
        "lessons": {},
    }
    path.write_text(json.dumps({**document, "version": profile_version(document)}))


def main() -> None:
    """Print each figure beside its target."""
    print(f"{'import':<36}{import_seconds() * 1e3:7.1f} ms   target 50")
    with tempfile.TemporaryDirectory() as folder, Recorder(folder) as log:
        path = Path(folder, "profile.json")
        write_profile(path)
        scorer = Scorer.load(path)
        three = SIGNALS | {"outlier": None}
        scores = {
            "score, four signals and history": lambda: scorer.score("agent-7", "task", SIGNALS),
            "score, one of the four missing": lambda: scorer.score("agent-7", "task", three),
            "score, learned from four signals": lambda: scorer.score("learner", "task", LOGGED),
            "score, four signals, held": lambda: scorer.score("newcomer", "task", SIGNALS),
            "score, raw": lambda: scorer.score("agent-7", "task", raw=0.95),
        }
        for label, call in scores.items():
            print(f"{label:<36}{call_seconds(call) * 1e6:7.1f} µs   target 25")
        score = scorer.score("agent-7", "task", SIGNALS)
        print(f"{'record a decision':<36}{call_seconds(lambda: log.decision(score)) * 1e6:7.1f} µs")
        load = call_seconds(lambda: Scorer.load(path), 1, 3)
        print(f"{'load the profile':<36}{load * 1e3:7.1f} ms")


if __name__ == "__main__":
    main()
