"""Writes the logs and the config of a simulated fleet, some of it healthy and some not."""

from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from ledger_pipelines.config import load_config
from ledger_pipelines.demo import agents
from ledger_pipelines.demo.agents import DAYS, Simulation
from ledger_pipelines.errors import UsageError
from ledger_pipelines.store import Lake, ledger
from ledger_pipelines.store.frames import all_groups
from ledger_pipelines.store.journal import Put, commit

FLEET: dict[tuple[str, str], Callable[[Simulation], None]] = {
    ("invoice-reader", "totals"): agents.healthy,
    ("invoice-reader", "due-dates"): agents.healthy,
    ("ticket-router", "routing"): agents.healthy,
    ("ticket-router", "escalations"): agents.healthy_and_small,
    ("contract-analyst", "clauses"): agents.overconfident,
    ("address-matcher", "duplicates"): agents.underconfident,
    ("product-tagger", "categories"): agents.drifting,
    ("receipt-scanner", "amounts"): agents.badly_weighted,
    ("claims-assessor", "payouts"): agents.slow_to_resolve,
    ("onboarding-helper", "id-checks"): agents.brand_new,
    ("meeting-notes", "summaries"): agents.under_a_new_judge,
    ("refund-agent", "eligibility"): agents.with_a_contested_lesson,
    ("research-assistant", "citations"): agents.misled_by_its_evidence,
    ("vendor-screener", "sanctions"): agents.selectively_reviewed,
    ("mail-sorter", "intent"): agents.collapsing,
    ("support-drafter", "replies"): agents.under_a_lenient_judge,
    ("translator", "manuals"): agents.under_an_unchecked_judge,
    ("expense-checker", "policy"): agents.with_a_careless_reviewer,
    ("form-reader", "addresses"): agents.bad_at_one_language,
    ("sql-writer", "queries"): agents.with_a_backwards_signal,
}

_CONFIG = """\
# A simulated fleet: no agent or outcome in these logs is real.
lake = "{lake}"
first_day = {first_day}

# A language identifies nobody, so the report and the alerts may name it.
[report]
show_slices = ["language"]

[[sources]]
kind = "decisions"
path = "logs/decisions/*.jsonl"
scale = 100

[[sources]]
kind = "outcomes"
path = "logs/outcomes/*.jsonl"

# Downstream checks are exact here, as a payment that clears is. Three tasks have a model as judge.
[[judges]]
exact = true

[[judges]]
task_type = "summaries"
exact = false

[[judges]]
task_type = "replies"
exact = false

[[judges]]
task_type = "manuals"
exact = false
"""


def write_fleet(folder: Path, last_day: date, seed: int = 0, lake: str = "lake") -> Path:
    """Write 90 days of logs up to `last_day`, and return the path of their `ledger.toml`.

    A seed gives the same history whatever the day: only the dates move.
    """
    for kind in ("decisions", "outcomes"):
        (folder / "logs" / kind).mkdir(parents=True, exist_ok=True)
    for number, ((agent_id, task_type), play) in enumerate(FLEET.items()):
        run = Simulation(agent_id, task_type, last_day, np.random.default_rng([seed, number]))
        play(run)
        name = f"{agent_id}.{task_type}.jsonl"
        run.decisions.write_ndjson(folder / "logs" / "decisions" / name)
        outcomes = pl.concat(run.outcomes, how="diagonal").sort("resolved_at", maintain_order=True)
        outcomes.write_ndjson(folder / "logs" / "outcomes" / name)
    config = folder / "ledger.toml"
    first_day = last_day - timedelta(days=DAYS - 1)
    config.write_text(_CONFIG.format(lake=lake, first_day=first_day), encoding="utf-8")
    return config


def prepare_demo(lake: Lake, today: date) -> tuple[Path, date]:
    """Return the demo's config and the day to build. A later call keeps the logs and the day."""
    with lake.scratch() as scratch:
        snapshot = ledger.snapshot(lake)
        if snapshot.batches and (not lake.demo_config.exists() or all_groups(lake) - FLEET.keys()):
            raise UsageError(
                f"The lake at {lake.root} holds records of its own, and simulated ones would stay "
                "in it. Give the demo another folder: --lake demo-lake."
            )
        if not snapshot.batches:
            write_fleet(scratch, today - timedelta(days=1), lake="..")
            folder, files = lake.demo_config.parent, filter(Path.is_file, scratch.rglob("[!.]*"))
            commit(lake.root, [Put(folder / file.relative_to(scratch), file) for file in files])
    return lake.demo_config, load_config(lake.demo_config).first_day + timedelta(days=DAYS - 1)
