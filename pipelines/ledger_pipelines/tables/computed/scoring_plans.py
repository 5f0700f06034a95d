"""Each group's formula in force, the trial of new weights, and the formula that ships."""

import polars as pl
from msgspec.structs import replace

from confidence_ledger.weighting import most_specific
from ledger_pipelines.scoring.current import scorer_fills_history
from ledger_pipelines.scoring.plans import plans_frame
from ledger_pipelines.scoring.reweighing import Reweighing
from ledger_pipelines.scoring.samples import read_samples
from ledger_pipelines.scoring.standing import blank_plan, standing_plan
from ledger_pipelines.scoring.stored import StoredProfiles
from ledger_pipelines.tables.inputs import GROUP, Inputs

RECORD = '''
description = """One row per group: the formula in force, the trial of new weights, and the formula
that the profile ships."""
inputs = ["signal_sample", "scoring_activity", "sample_quotas", "historical_accuracy"]
key = ["agent_id", "task_type"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
profile_version = ["text", "The stored profile that its newest decision names."]
calibrator_in_force = ["boolean", "That profile gives it a calibrator other than identity."]
refitted = ["boolean", "The next profile carries a refit on replayed scores, not the `calibrators` table's map."]
resampled = ["boolean", "It needs a larger sample to be replayed on."]
forced_share = ["fraction", "The share of its decisions whose review the scorer forces."]
plan = ["text", "A `GroupPlan`, as JSON."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    config = inputs.config
    groups = (
        inputs.frame("historical_accuracy", *GROUP, "accuracy", "trust_basis")
        .join(inputs.frame("scoring_activity"), on=GROUP, how="left", maintain_order="left")
        .join(inputs.frame("sample_quotas"), on=GROUP, how="left", maintain_order="left")
        .with_columns(pl.col("label_count", "version_count", "quota").fill_null(0))
        .rows_by_key(GROUP, named=True, unique=True)
    )
    profiles = StoredProfiles(inputs.plan.lake)
    named = profiles.named({key: group["profile_version"] for key, group in groups.items()})
    plans = {}
    for key, group in groups.items():
        history = group["accuracy"] if group["trust_basis"] == "EARNED" else None
        blank = blank_plan(config, named.get(key), history)
        labels = group["label_count"]
        plans[key] = replace(
            blank,
            several_profiles=group["version_count"] > 1,
            unsampled=(max(labels - group["quota"], 0), max(labels - config.weights.max_sample, 0)),
        )

    scoped_weights = config.scorer.scoped_weights
    reweighing = Reweighing(plans, {key: g["label_count"] for key, g in groups.items()}, config)
    for batch in read_samples(inputs.scan("signal_sample")):
        for key, sample in batch:
            configured = most_specific(scoped_weights, *key)
            plans[key] = standing_plan(
                key, plans[key], sample, named.get(key), configured, config, profiles
            )
        reweighing.add(
            (key, sample, scorer_fills_history(sample, named.get(key))) for key, sample in batch
        )
    reweighing.finish()
    return plans_frame(plans)
