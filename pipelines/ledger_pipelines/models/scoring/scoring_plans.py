"""Each group's formula in force, the trial of new weights and a learned score, and what ships."""

import json
from dataclasses import asdict
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Floats
from ledger_calibration.weights.replay import CURVE_COLUMNS, across_review_rates, replayed_curve
from ledger_pipelines.config import Config
from ledger_pipelines.config.scoring import is_redundant
from ledger_pipelines.models import catalog
from ledger_pipelines.models.inputs import GROUP, Inputs, Row
from ledger_pipelines.models.scoring.formula import Formula, same_scale
from ledger_pipelines.models.scoring.in_force import find_formulas
from ledger_pipelines.models.scoring.learning import audit_signals, try_learned_score
from ledger_pipelines.models.scoring.plans import Plan, ProfileReader
from ledger_pipelines.models.scoring.reweighing import Reweighing
from ledger_pipelines.models.scoring.samples import Key, Sample, read_groups

SPEC = '''
description = """One row per group: the formula in force, the trials of new weights and of a learned score,
and the formula that the profile ships."""
inputs = ["signal_sample", "scoring_activity", "historical_accuracy", "group_items", "profiles"]
key = ["agent_id", "task_type"]
keep = "internal"

[columns]
agent_id = "shared"
task_type = "shared"
profile_version = ["text", "The stored profile that the group's newest decision names."]
calibrator_in_force = ["boolean", "The stored profile gives the group a calibrator other than identity."]
zones = ["rows", "Each zone's settings for the group, and its floor in force."]
new_formula = ["boolean", "The next profile makes another kind of score for the group."]
formulas = ["text", "The `Formulas` to replay, as JSON; null where both give the claims as logged."]
usable_since = ["integer", "The time before which decisions cannot be replayed, in microseconds since the epoch."]
replayed_curve = ["rows", "The sampled verdicts by level of the shipped score; null where `calibrators` already serves that score."]
refitted = ["boolean", "The shipped score needs a calibrator of its own."]
current_source = ["text", "Where the weights in force are from: `profile`, `config`, `default` or `inferred`."]
weighed_signals = ["rows", "Each signal that a weighted mean can take, with its weight in force and any fitted weight that ships."]
weight_finding = ["text", "What came of new weights: `published`, `kept`, `too_few`, `too_many_signals`, `nothing_to_weigh` or `learned`; null with no signals to weigh."]
agent_fit = ["boolean", "The weights were fitted to all of the agent's tasks."]
weight_labels = ["count", "The verdicts that a fit of weights could draw on."]
labels_needed = ["count", "How many more verdicts a fit of weights would take."]
weight_holdout_count = ["count", "The held-out verdicts on which fitted weights were tried."]
current_log_loss = ["number", "The held-out log loss of the score in force."]
fitted_log_loss = ["number", "The held-out log loss of the fitted weights."]
signal_findings = ["rows", "Each signal's figures in `signal_audit`."]
withheld = ["texts", "The signals that give the verdict away, and that no new score may use."]
labels_to_learn = ["count", "Where no claims are made and no score is learned, the labels missing for a fit."]
learned_gain = ["number", "The log loss per decision that a newly learned score saves; null if none was learned."]
learned_count = ["count", "The verdicts on which the newly learned score was tried."]
auroc_before = ["fraction", "The AUROC of the score that a newly learned one replaces; null if there was none."]
auroc_after = ["fraction", "The AUROC of the newly learned score, on verdicts that it was not fitted on."]
weights = ["text", "The group's own weights that ship, as JSON."]
learned = ["text", "The learned score that ships, as JSON."]
signal_ranges = ["text", "The values of each signal for which the learned score is trusted, as JSON."]
formula_in_force = ["text", "The formula in force, as JSON with the profile's names for its parts."]
historical_accuracy = ["fraction", "The accuracy that the scorer adds as a signal; null until trust is earned."]
scored_from = ["text", "`signals`, or `raw` where no formula ships."]
own_history = ["boolean", "Callers give their own historical accuracy."]
signals = ["texts", "The signals that the scorer may be given without holding the decision."]
may_lack = ["text", "The sets of signals that enough graded decisions lacked together, as JSON."]
raw_unknown = ["boolean", "The scorer made the record from signals, so it says nothing of a raw score."]
'''

_GROUPS = """
select agent_id, task_type, agent_version, profile_version,
    dispersion, group_items.item_correlation, few_items_factor,
    if(trust_basis = 'EARNED', accuracy, null) as earned_accuracy,
    coalesce(label_count, 0) as label_count,
    coalesce(version_count, 0) as version_count
from historical_accuracy
left join group_items using (agent_id, task_type)
left join scoring_activity using (agent_id, task_type)
order by profile_version -- so that each profile is read once
"""
_ROW_FIELDS: dict[str, dict[str, Any]] = {
    "zones": {
        "zone_number": int,
        "zone": str,
        "tolerance": float,
        "tolerance_of": str,
        "review_rate": float,
        "configured_floor": float,
        "current_floor": float,
        "redundant": bool,
    },
    "weighed_signals": {"signal": str, "current_weight": float, "fitted_weight": float},
    "signal_findings": {
        "signal": str,
        "coverage": float,
        "graded_count": int,
        "correct_count": int,
        "auroc": float,
        "auroc_added": float,
        "p_value": float,
        "gives_verdict_away": bool,
        "earns_keep": bool,
        "in_learned_score": bool,
    },
}


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return each group's plan."""
    config, sample = inputs.config, inputs.frame("signal_sample")
    profiles = ProfileReader(inputs.profiles, sample["profile_version"])
    sample = sample.with_columns(profiles.numbers)
    groups = inputs.query(_GROUPS).rows_by_key(GROUP, named=True, unique=True)
    plans = {key: _blank_plan(key, group, profiles) for key, group in groups.items()}

    reweighing, curves = Reweighing(plans.values(), config), {}

    def replay(key: Key, rows: Sample) -> None:
        if plans[key].refitted:
            curves[key] = _replayed_curve(plans[key], rows, groups[key], config)

    for batch in read_groups(inputs, sample, Sample):
        for key, rows in batch:
            find_formulas(plans[key], rows, config, profiles)
            audit_signals(plans[key], rows)
        reweighing.add((plans[key], rows) for key, rows in batch)
        for key, rows in batch:
            try_learned_score(plans[key], rows, config)
            replay(key, rows)
    reweighing.finish()

    schema = dict(catalog.tables()["scoring_plans"].schema)
    schema |= {name: pl.List(pl.Struct(fields)) for name, fields in _ROW_FIELDS.items()}
    found = pl.DataFrame([_row(plan, config) for plan in plans.values()], schema)
    if found["agent_fit"].any():
        # An agent's shared weights are known only now, so the groups that take them are read again.
        again = sample.join(found.filter("agent_fit"), GROUP, "semi", maintain_order="left")
        for key, rows in chain.from_iterable(read_groups(inputs, again, Sample)):
            replay(key, rows)
    return found.drop("replayed_curve").join(_as_rows(curves), GROUP, "left")


def _blank_plan(key: Key, group: Row, profiles: ProfileReader) -> Plan:
    """Return the plan of a group of which nothing is known but the profile that it names."""
    stored = profiles.record(group["profile_version"], key, group["agent_version"])
    return Plan(
        key,
        stored,
        historical_accuracy=group["earned_accuracy"],
        label_count=group["label_count"],
        dispersion=group["dispersion"] or 1.0,
        own_weights=stored.own_weights if stored else None,
    )


def _row(plan: Plan, config: Config) -> Row:
    """Return a finished plan as the columns of this table. Any that it leaves out are null."""
    formulas, shipped, current = plan.formulas, plan.formulas.shipped, plan.current_weights
    learned = shipped.learned if shipped else None
    row: Row = dict(zip(GROUP, plan.key, strict=True)) | {
        "profile_version": plan.stored and plan.stored.version,
        "calibrator_in_force": bool(plan.stored and plan.stored.calibrates),
        "zones": _zones(plan, config),
        "new_formula": not same_scale(formulas.in_force, shipped),
        "formulas": msgspec.json.encode(formulas).decode() if formulas.replays else None,
        "usable_since": plan.usable_since,
        "refitted": plan.refitted,
        "current_source": plan.origin,
        "signal_findings": [
            vars(each) | {"in_learned_score": each.signal in plan.signal_ranges}
            for each in plan.findings
        ],
        "withheld": plan.withheld,
        "labels_to_learn": plan.labels_to_learn,
        "weights": plan.own_weights and json.dumps(plan.own_weights),
        "learned": learned and json.dumps(asdict(learned)),
        "signal_ranges": json.dumps(plan.signal_ranges) if plan.signal_ranges else None,
        "formula_in_force": json.dumps(_as_in_profile(formulas.in_force)),
        "historical_accuracy": plan.historical_accuracy,
        "scored_from": "raw" if shipped is None else "signals",
        "own_history": bool(shipped and not shipped.fills_history and not learned),
        "signals": plan.known_signals or None,
        "may_lack": json.dumps(plan.may_lack),
        "raw_unknown": plan.raw_unknown,
    }
    if review := plan.review:
        trial = review.trial
        row |= {
            "weighed_signals": [
                {
                    "signal": n,
                    "current_weight": current.get(n),
                    "fitted_weight": review.fitted.get(n),
                }
                for n in plan.signals
            ],
            "weight_finding": review.finding,
            "agent_fit": review.agent_fit,
            "weight_labels": review.graded_count,
            "labels_needed": review.labels_needed,
            "weight_holdout_count": trial.count if trial else 0,
            "current_log_loss": trial and trial.current_log_loss,
            "fitted_log_loss": trial and trial.proposed_log_loss,
        }
    if won := plan.learning:
        row |= {"learned_gain": won.trial.gain, "learned_count": won.trial.count}
        row |= {"auroc_before": won.auroc_before, "auroc_after": won.auroc_after}
    return row


def _zones(plan: Plan, config: Config) -> list[Row]:
    """Return the group's zones, with the floors of its stored profile if it names one."""
    zones = config.zones_of(*plan.key)
    return [
        {
            "zone_number": number,
            "zone": zone.name,
            "tolerance": zone.tolerance,
            "tolerance_of": zone.tolerance_of,
            "review_rate": zone.review_rate,
            "configured_floor": zone.floor,
            "current_floor": plan.stored.floors.get(zone.name)
            if plan.stored and zone.tolerance is not None
            else zone.floor,
            "redundant": is_redundant(zones, number),
        }
        for number, zone in enumerate(zones)
    ]


def _as_in_profile(formula: Formula | None) -> Row:
    """Return a formula by the profile's names for its parts."""
    if formula is None:
        return {"scored_from": "raw"} | dict.fromkeys(["weights", "learned", "historical_accuracy"])
    return {
        "scored_from": "signals",
        "weights": formula.weights,
        "learned": formula.learned and asdict(formula.learned),
        "historical_accuracy": formula.history,
        "history_weight": formula.history_weight,
    }


def _replayed_curve(plan: Plan, sample: Sample, group: Row, config: Config) -> Floats:
    """Return the reliability curve of the score that ships, without forced reviews."""
    sample = sample.where(~sample.forced & (sample.decided_at >= (plan.usable_since or -np.inf)))
    score = plan.formulas.shipped_scores(sample)
    sample, score = sample.where(~np.isnan(score)), score[~np.isnan(score)]
    weight = sample.weight
    if group["version_count"] > 1:
        weight = across_review_rates(score, weight, sample.stands_for, sample.profile_version)
    return replayed_curve(
        *(score, weight, sample.correct, sample.settled, sample.item),
        holdout_share=config.calibration.holdout_share,
        item_correlation=group["item_correlation"] or 0.0,
        few_items_factor=group["few_items_factor"] or 1.0,
    )


def _as_rows(curves: dict[Key, Floats]) -> pl.DataFrame:
    """Return a row for each of these groups, with its levels in the column `replayed_curve`."""
    levels = np.vstack([np.empty((0, len(CURVE_COLUMNS))), *curves.values()])
    keys = pl.DataFrame([*curves], dict.fromkeys(GROUP, pl.String), orient="row")
    owners = keys[np.arange(len(curves)).repeat([*map(len, curves.values())])]
    rows = pl.DataFrame(levels, CURVE_COLUMNS, orient="row").to_struct("replayed_curve")
    return owners.with_columns(rows).group_by(GROUP).all()
