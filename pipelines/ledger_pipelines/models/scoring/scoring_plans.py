"""Each group's formula in force, the trial of new weights, and the formula that ships."""

import polars as pl
from msgspec.structs import replace

from confidence_ledger.weighting import most_specific
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.scoring.current import scorer_fills_history
from ledger_pipelines.models.scoring.giveaways import with_findings
from ledger_pipelines.models.scoring.learning import with_learning
from ledger_pipelines.models.scoring.plans import plans_frame
from ledger_pipelines.models.scoring.reweighing import Reweighing
from ledger_pipelines.models.scoring.samples import read_samples
from ledger_pipelines.models.scoring.standing import blank_plan, standing_plan
from ledger_pipelines.models.scoring.stored import NamedProfiles

SPEC = '''
description = """One row per group: the formula in force, the trial of new weights, and the formula
that the profile ships."""
inputs = ["signal_sample", "scoring_activity", "historical_accuracy", "group_items", "profiles"]
key = ["agent_id", "task_type"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
plan = ["text", "A `GroupPlan`, as JSON."]
'''


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's plan: the formula in force, and the one that ships."""
    config = inputs.config
    groups = (
        inputs.frame("historical_accuracy", *GROUP, "accuracy", "trust_basis", "agent_version")
        .join(
            inputs.frame("group_items", *GROUP, "dispersion"),
            on=GROUP,
            how="left",
            maintain_order="left",
        )
        .join(inputs.frame("scoring_activity"), on=GROUP, how="left", maintain_order="left")
        .with_columns(pl.col("label_count", "version_count").fill_null(0))
        .rows_by_key(GROUP, named=True, unique=True)
    )
    profiles = NamedProfiles(inputs.profiles)
    named = profiles.named(
        {key: (group["profile_version"], group["agent_version"]) for key, group in groups.items()}
    )
    plans = {}
    for key, group in groups.items():
        history = group["accuracy"] if group["trust_basis"] == "EARNED" else None
        blank = blank_plan(config, named.get(key), history)
        plans[key] = replace(
            blank,
            dispersion=group["dispersion"] or 1.0,
            several_profiles=group["version_count"] > 1,
        )

    scoped_weights = config.scorer.scoped_weights
    reweighing = Reweighing(plans, {key: g["label_count"] for key, g in groups.items()}, config)
    for chunk in read_samples(inputs.frame("signal_sample")):
        for key, sample in chunk:
            configured = most_specific(scoped_weights, *key)
            plan = standing_plan(
                key, plans[key], sample, named.get(key), configured, config, profiles
            )
            plans[key] = with_findings(plan, sample)
        reweighing.add(
            (key, sample.claimed, scorer_fills_history(sample, named.get(key)))
            for key, sample in chunk
        )
        for key, sample in chunk:
            plans[key] = with_learning(plans[key], sample, groups[key]["label_count"], config)
    reweighing.finish()
    return plans_frame(plans)
