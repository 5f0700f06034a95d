"""Measures what each signal says of the verdicts, and ships a learned score where that does best."""

import numpy as np

from confidence_ledger.weighting import HISTORY
from ledger_calibration.arrays.segments import Floats
from ledger_calibration.weights.learning import LEARNING_FOLDS, STRICT_LEVEL, learn
from ledger_calibration.weights.proposals import FOLDS, Labelled
from ledger_calibration.weights.screening import Screen, aurocs, effective_weights, screen
from ledger_calibration.weights.signal_maps import familiar_ranges
from ledger_pipelines.config import Config
from ledger_pipelines.models.scoring.formula import Formula, Learned
from ledger_pipelines.models.scoring.plans import Plan, SignalFinding
from ledger_pipelines.models.scoring.reweighing import weight_policy
from ledger_pipelines.models.scoring.samples import Sample

#: A signal gives the verdict away if its AUROC is this near 0 or 1, over so many of each verdict.
_GIVEAWAY, _EACH_VERDICT = 0.01, 10
#: A smaller weight in the claims may be a rounding error.
_LEAST_WEIGHT = 0.01


def audit_signals(plan: Plan, sample: Sample) -> None:
    """Write into the plan what the labels say of each signal alone, and which signals to withhold.

    One that gives the verdict away may have been filled in after the verdict. It is known to have
    come in time only if the claims were made from it, or if the scorer logged it.
    """
    sample = sample.without((*plan.formulas.retired, HISTORY))
    if not sample.names:
        return
    plan.findings = _findings(sample, sample.where(sample.fittable()))
    in_claims = {name for name, share in plan.current_weights.items() if share >= _LEAST_WEIGHT}
    if (in_force := plan.formulas.in_force) and in_force.learned:
        in_claims = {*in_force.learned.parts}
    plan.withheld = tuple(
        each.signal
        for each in plan.findings
        if each.gives_verdict_away and each.signal not in in_claims and not sample.from_scorer[-1]
    )


def _findings(sample: Sample, labels: Sample) -> list[SignalFinding]:
    """Return each signal's coverage and AUROC, and whether it gives the verdict away."""
    coverage = (sample.present @ sample.stands_for / sample.stands_for.sum()).clip(0, 1).round(12)
    alone = by_absence = np.full(len(sample.names), np.nan)
    if len(labels):
        alone = aurocs(labels.values, labels.correct, labels.weight).round(12)
        if not labels.complete:
            by_absence = aurocs(labels.present.astype(np.float64), labels.correct, labels.weight)
    counts, right = labels.present.sum(axis=1), labels.present @ labels.correct
    rarer = min(labels.correct.sum(), (1 - labels.correct).sum())
    leaks = (np.abs(alone - 0.5) >= 0.5 - _GIVEAWAY) & (
        np.minimum(right, counts - right) >= _EACH_VERDICT
    )
    leaks |= (np.abs(by_absence - 0.5) >= 0.5 - _GIVEAWAY) & (rarer >= _EACH_VERDICT)
    columns = (each.tolist() for each in (coverage, counts, right, alone, leaks))
    return [
        SignalFinding(name, share, count, int(good), None if np.isnan(area) else area, leak)
        for name, share, count, good, area, leak in zip(sample.names, *columns, strict=True)
    ]


def try_learned_score(plan: Plan, sample: Sample, config: Config) -> None:
    """Write into the plan what each signal adds to the others, and a learned score if one wins."""
    limits, formulas = config.weights, plan.formulas
    # A caller's own history is in the score to beat, but no learned score uses it.
    logged = sample.without((*formulas.retired, *plan.withheld))
    sample = logged.without((HISTORY,))
    if not sample.names:
        return
    labels, found = sample.where(sample.fittable()), None
    few_signals = len(sample.names) <= limits.max_signals
    if few_signals and len(labels) >= limits.min_shared_labels and np.ptp(labels.correct):
        found = _screen(plan, labels)

    first, since = sample.first_complete(sample.names)
    usable = sample.fittable(first)
    count = min(round(sample.stands_for[usable].sum()), plan.label_count)
    if formulas.shipped is None and np.isnan(sample.claim[-1]) and few_signals:
        plan.labels_to_learn = max(limits.min_labels - count, 0)
    if found and count >= limits.min_labels and not _mean_will_do(plan, labels, found):
        _challenge(plan, logged.where(usable), since, config)
    if formulas.shipped is None or formulas.shipped.learned is None:
        return
    plan.may_lack = sample.often_lacking(config.trust.min_outcomes)
    ranges = familiar_ranges(labels.values).tolist() if len(labels) else []
    plan.signal_ranges = {
        name: ends
        for name, ends, graded in zip(labels.names, ranges, labels.present, strict=False)
        if graded.any() and name in formulas.shipped.learned.parts
    }


def _screen(plan: Plan, labels: Sample) -> Screen:
    """Return the screen of the signals, and add what each is worth to the plan's findings."""
    found = screen(labels.values, labels.correct, effective_weights(labels.weight, plan.dispersion))
    for row, finding in enumerate(each for each in plan.findings if each.signal in labels.names):
        finding.auroc_added = round(float(found.auroc_added[row]), 6)
        finding.p_value = round(float(found.p_value[row]), 9)
        finding.earns_keep = bool(found.kept[row])
    return found


def _mean_will_do(plan: Plan, labels: Sample, found: Screen) -> bool:
    """Return whether weights were fitted, and the signals show nothing that weights cannot use."""
    return (
        plan.formulas.shipped is not None
        and plan.formulas.shipped.learned is None
        and labels.complete
        and not labels.outside.any()
        and not np.isnan(labels.claim).any()
        and found.mean_p_value > STRICT_LEVEL
    )


def _challenge(plan: Plan, labels: Sample, since: int | None, config: Config) -> None:
    """Put a learned score in place of the formula that ships, if it does better on these labels."""
    baseline, blind = _baselines(plan, labels)
    labels = labels.without((HISTORY,))
    labelled = Labelled(
        labels.values,
        labels.correct,
        labels.weight,
        labels.shuffle % LEARNING_FOLDS,
        baseline,
        automatic=plan.origin == "profile" and not np.isnan(baseline[-30:]).any(),
        dispersion=plan.dispersion,
    )
    if (won := learn(labels.names, labelled, blind, weight_policy(config))) is None:
        return
    learned = Learned(won.score.intercept, won.score.parts, int(labels.decided_at.max()), won.folds)
    plan.formulas.shipped = Formula(None, config.scorer.history_weight, learned=learned)
    plan.formulas.folds, plan.learning, plan.usable_since = (), won, since
    plan.own_weights = plan.labels_to_learn = None
    if plan.review is not None:
        plan.review.finding, plan.review.fitted = "learned", {}


def _baselines(plan: Plan, labels: Sample) -> tuple[Floats, Floats]:
    """Return the scores that would ship, and the same from fits that did not see each verdict."""
    shipped, folds = plan.formulas.shipped, plan.formulas.folds
    if shipped is None:
        return labels.claim, labels.claim
    if shipped.learned is not None:
        return shipped.scores(labels), shipped.learned.blind_scores(labels)
    labels = labels.without(plan.formulas.unbounded)
    blind = scores = shipped.scores(labels)
    if folds:
        blind = np.choose(labels.shuffle % FOLDS, [each.scores(labels) for each in folds])
    scores, blind = (np.where(np.isnan(each), labels.claim, each) for each in (scores, blind))
    return scores, blind
