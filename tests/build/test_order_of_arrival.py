from datetime import timedelta

import numpy as np
import polars as pl

from ledger_pipelines.models import catalog
from tests.conftest import without_lake_flags
from validation.harness import Pipeline


def simulated_logs(ledger, random, size=1500):
    signals = random.beta(5, 2, (size, 2)).round(2)
    at = [ledger.at(days) for days in random.uniform(0, 120, size).round(1)]
    decisions = pl.DataFrame(
        {
            "id": [f"d{n}" for n in range(size)],
            "agent_id": random.choice(["a", "b"], size, p=[0.8, 0.2]),
            "claimed_confidence": (signals.mean(axis=1) * 100).round(1),
            "decided_at": at,
            "signals": [f'{{"x": {x}, "y": {y}}}' for x, y in signals],
            "evidence_sources": random.choice(['["p"]', '["p", "q"]'], size),
            "experience_id": random.choice(["l", "m"], size),
        }
    )
    graded = random.integers(0, size, 2 * size)
    outcomes = pl.DataFrame(
        {
            "decision_id": [f"d{n}" for n in graded],
            "correct": random.random(len(graded)) < signals[graded, 0],
            "verifier": random.choice(["human", "downstream", "monitor"], len(graded)),
            # Few lags, so that some outcomes of one decision tie.
            "resolved_at": [at[n] + timedelta(hours=int(random.choice([1, 30]))) for n in graded],
        }
    )
    return decisions, outcomes


def test_any_order_split_and_repetition_gives_the_same_tables(lake_ledger, tmp_path_factory):
    logs = simulated_logs(lake_ledger, np.random.default_rng(0))
    lake_ledger.add(*logs)
    expected = lake_ledger.publish().build

    for seed in (1, 2):
        other = Pipeline(tmp_path_factory.mktemp("shuffled"))
        repeated = [pl.concat([rows, rows.sample(400, seed=seed)]) for rows in logs]
        shuffled = [rows.sample(fraction=1, shuffle=True, seed=seed) for rows in repeated]
        for part in range(seed + 1):
            other.add(*(rows.gather_every(seed + 1, part) for rows in shuffled))
        built = other.publish(lake_ledger.DAY).build
        assert built.manifest().profile_version == expected.manifest().profile_version
        # data_quality is about the files themselves.
        for table in (t for t in catalog.build_order() if t.published and t.name != "data_quality"):
            one, two = (
                without_lake_flags(pl.read_parquet(b.files(table.name))).sort(table.key)
                for b in (expected, built)
            )
            assert one.equals(two), table.name
