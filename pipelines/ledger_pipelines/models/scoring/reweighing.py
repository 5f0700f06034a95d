"""Tries new signal weights for each group, and writes the winners into its plan."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from confidence_ledger.weighting import HISTORY
from ledger_calibration.arrays.segments import Floats
from ledger_calibration.weights.proposals import (
    FOLDS,
    Labelled,
    Proposal,
    WeightPolicy,
    propose_shared_weights,
    propose_weights,
)
from ledger_pipelines.config import Config
from ledger_pipelines.models.scoring.formula import Formula
from ledger_pipelines.models.scoring.plans import Plan, WeightReview
from ledger_pipelines.models.scoring.samples import Sample


def weight_policy(config: Config) -> WeightPolicy:
    """Return the config's settings for fitting weights, as the core takes them."""
    policy = config.weights
    return WeightPolicy(
        ridge=policy.ridge,
        min_weight=policy.min_weight,
        holdout_share=config.calibration.holdout_share,
        min_gain=policy.min_gain,
        min_z=policy.min_z,
        decisive_level=policy.decisive_level,
        min_shift=policy.min_shift,
    )


@dataclass(frozen=True)
class _Fit:
    """One group's labels, ready for a fit of the weights of the signals `names`."""

    plan: Plan
    names: tuple[str, ...]
    labelled: Labelled
    #: Where the record starts if the fit is published, since it weighs every signal.
    usable_since: int | None
    #: The group has too few labels for a fit of its own.
    thin: bool


class Reweighing:
    """Takes the groups a batch at a time. Thin ones wait for `finish`, and their agent's fit."""

    def __init__(self, plans: Collection[Plan], config: Config):
        self._config, self._limits, self._policy = config, config.weights, weight_policy(config)
        self._tasks = Counter(plan.key[0] for plan in plans)
        self._agents_with_thin_groups = {
            plan.key[0]
            for plan in plans
            if self._limits.min_shared_labels <= plan.label_count < self._limits.min_labels
        }
        #: The groups that can share a fit, by their agent, signals and weights in force.
        self._sharing: defaultdict[tuple[object, ...], list[_Fit]] = defaultdict(list)

    def add(self, groups: Iterable[tuple[Plan, Sample]]) -> None:
        """Try new weights for each group that has enough labels of its own."""
        fits = [fit for plan, sample in groups if (fit := self._prepare(plan, sample.claimed))]
        thick = [fit for fit in fits if not fit.thin]
        proposals = propose_weights([fit.labelled for fit in thick], self._policy)
        for fit, proposal in zip(thick, proposals, strict=True):
            self._conclude(fit, proposal, agent_fit=False)
        for fit in fits:
            if fit.plan.key[0] in self._agents_with_thin_groups:
                self._keep_for_sharing(fit)

    def finish(self) -> None:
        """Give each thin group its agent's shared weights, where those serve it better."""
        for members in self._sharing.values():
            members.sort(key=lambda fit: fit.plan.key)
            labels = [fit.labelled for fit in members]
            if sum(map(len, labels)) < self._limits.min_labels or not any(m.thin for m in members):
                continue
            proposal, served = propose_shared_weights(labels, self._policy)
            for fit, better in zip(members, served, strict=True):
                if fit.thin and better and fit.plan.learning is None:
                    self._conclude(fit, proposal, agent_fit=True)

    def _prepare(self, plan: Plan, sample: Sample) -> _Fit | None:
        """Start the group's review, and return its labels, or None if they cannot be fitted."""
        limits, in_force = self._limits, plan.formulas.in_force
        if not plan.signals or not len(sample):
            return None
        sample = sample.without({*sample.names} - {*plan.signals} | {*plan.withheld})
        if in_force is not None:
            sample = in_force.inputs(sample)
        elif plan.fills_history:
            sample = sample.without((HISTORY,))
        first, since = sample.first_complete(sample.names)
        sample = sample.where(sample.fittable(first))
        if plan.dispersion > 1:
            sample = sample.take(np.argsort(sample.item, kind="stable"))
        # A large group's sample holds only some of its labels.
        count = min(round(sample.stands_for.sum()), plan.label_count)
        given = [name for name in sample.names if name != HISTORY or not plan.fills_history]
        if len(sample.names) > limits.max_signals:
            plan.review = WeightReview("too_many_signals", count, 0)
            return None
        if len(given) < (1 if in_force is None else 2):
            plan.review = WeightReview("nothing_to_weigh", count, 0)
            return None
        thin = count < limits.min_labels or len(sample) < limits.min_shared_labels
        needed = max(limits.min_labels - count, 1) if thin else 0
        plan.review = WeightReview("too_few" if thin else "kept", count, needed)
        if len(sample) < limits.min_shared_labels:
            return None

        baseline, current = sample.claim, None
        if in_force is not None:
            replayed = in_force.scores(sample)
            baseline = np.where(np.isnan(replayed), sample.claim, replayed)
            current = np.array([*in_force.shares(sample.names).values()])
        labelled = Labelled(
            sample.values,
            sample.correct,
            sample.weight,
            sample.shuffle % FOLDS,
            baseline,
            current,
            automatic=plan.origin == "profile",
            dispersion=plan.dispersion,
            item=sample.item if plan.dispersion > 1 else None,
        )
        return _Fit(plan, sample.names, labelled, since, thin)

    def _keep_for_sharing(self, fit: _Fit) -> None:
        """Keep the group's labels for the fit that its agent's tasks share."""
        labelled, limits, agent_id = fit.labelled, self._limits, fit.plan.key[0]
        current = None if labelled.current is None else tuple(labelled.current.round(3))
        if not fit.thin:
            # Only a share of a thick group's labels is kept, so that memory stays bounded.
            quota = max(limits.min_sample // self._tasks[agent_id], limits.min_shared_labels)
            labelled = labelled[np.arange(len(labelled)) >= len(labelled) - 2 * quota]
        self._sharing[agent_id, fit.names, current].append(replace(fit, labelled=labelled))

    def _conclude(self, fit: _Fit, proposal: Proposal, *, agent_fit: bool) -> None:
        """Write the trial's result into the group's plan, with the new weights if they won."""
        plan, review = fit.plan, fit.plan.review
        assert review is not None
        review.trial, review.agent_fit = proposal.trial, agent_fit
        if proposal.weights is None or proposal.fold_weights is None:
            return
        review.finding, review.labels_needed = "published", 0
        review.fitted = dict(zip(fit.names, proposal.weights.tolist(), strict=True))
        plan.formulas.shipped = shipped = self._formula(fit, proposal.weights)
        plan.formulas.folds = tuple(self._formula(fit, row) for row in proposal.fold_weights)
        plan.own_weights = shipped.weights
        plan.usable_since = max(fit.usable_since or 0, plan.usable_since or 0) or None

    def _formula(self, fit: _Fit, fitted: Floats) -> Formula:
        """Return the formula that ships the `fitted` weights."""
        plan, in_force = fit.plan, fit.plan.formulas.in_force
        weights = dict(zip(fit.names, fitted.tolist(), strict=True))
        before = (in_force and in_force.weights) or {}
        # A signal too rare to be in the sample keeps its weight against the others.
        if total := sum(before.get(name, 0.0) for name in fit.names):
            unseen = before.keys() - {*fit.names, *plan.formulas.retired}
            weights |= {name: before[name] / total for name in sorted(unseen) if before[name]}
        formula = Formula(weights, self._config.scorer.history_weight)
        return formula.filling(plan.historical_accuracy) if plan.fills_history else formula
