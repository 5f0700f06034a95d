"""Proposes signal weights, and only those that prove themselves on held-out decisions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from ledger_calibration.arrays.segments import Bools, Floats, Ints
from ledger_calibration.weights.signal_formula import in_steps, weighted_scores
from ledger_calibration.weights.solver import Problem, Solution, link_problem, log_losses, solve

#: The parts that labels are split into, so that each can be scored by weights that never saw it.
FOLDS = 2
#: A shared fit is thinned to about this many labels, however many groups share it.
_MOST_SHARED = 20_000


@dataclass(frozen=True)
class WeightPolicy:
    """How weights are fitted, and what they must show before they are proposed."""

    #: The pull towards the current weights, in nats per unit of squared distance.
    ridge: float
    min_weight: float
    holdout_share: float
    #: The held-out gain must exceed this share of the current log loss.
    min_gain: float
    #: It must also exceed this many standard errors,
    min_z: float
    #: unless the earlier labels already reject the current weights at this level.
    decisive_level: float
    #: The share of the weight that must move to other signals.
    min_shift: float


@dataclass(frozen=True)
class Labelled:
    """A group's graded decisions, oldest first. Each has at least one signal."""

    #: A row per signal, a column per decision; NaN where missing.
    values: Floats
    correct: Floats
    weight: Floats
    #: The same for all of an item's decisions.
    fold: Ints
    #: The score to beat. For a learned score it may be NaN.
    baseline: Floats
    #: The weights in force; None when they are unknown.
    current: Floats | None = None
    #: The scorer adopts whatever is published. Tried night after night, it would chase noise, so
    #: both the earlier and the held-out labels must then be decisive.
    automatic: bool = False
    #: How many of these labels count as one, because they share items.
    dispersion: float = 1.0
    #: Where labels share items, a number for each one's. An item's labels lie together.
    item: Ints | None = None

    def __len__(self) -> int:
        """Return the number of decisions."""
        return len(self.correct)

    def __getitem__(self, rows: slice | Bools) -> "Labelled":
        """Return only these decisions."""
        return Labelled(
            self.values[:, rows],
            self.correct[rows],
            self.weight[rows],
            self.fold[rows],
            self.baseline[rows],
            self.current,
            self.automatic,
            self.dispersion,
            None if self.item is None else self.item[rows],
        )


@dataclass(frozen=True)
class Trial:
    """How a fitted score did against the baseline on held-out decisions, each once calibrated."""

    count: int
    current_log_loss: float
    proposed_log_loss: float
    #: The paired gain over its standard error.
    z: float

    @classmethod
    def of(
        cls, weight: Floats, before: Floats, after: Floats, dispersion: Floats | float
    ) -> "Trial":
        """Return the trial that the labels' losses under the baseline and the fit add up to."""
        share = weight / weight.sum()
        current, proposed = float(share @ before), float(share @ after)
        error = np.linalg.norm(np.sqrt(dispersion) * share * (before - after - current + proposed))
        return cls(
            len(share), current, proposed, float((current - proposed) / error) if error else 0.0
        )

    @property
    def gain(self) -> float:
        """Return the log loss per held-out decision that the proposed weights saved."""
        return self.current_log_loss - self.proposed_log_loss


@dataclass(frozen=True)
class Proposal:
    """The result of trying new weights for a group."""

    trial: Trial
    #: The likelihood-ratio test of the current weights, on the earlier labels.
    earlier_p_value: float
    #: Refitted on every label; None unless the trial was won.
    weights: Floats | None = None
    #: Row f was fitted without the labels of fold f.
    fold_weights: Floats | None = None


def propose_weights(groups: Sequence[Labelled], policy: WeightPolicy) -> list[Proposal]:
    """Return a proposal for each group, fitted on its earlier labels and tried on its latest."""
    splits = [_split(labels, policy) for labels in groups]
    trains = [train for train, _ in splits]
    baselines = solve([link_problem(t.baseline, t.correct, t.weight) for t in trains])
    fits = solve([_problem(train, policy) for train in trains])
    trials, saved = [], []
    for (_, holdout), baseline, fit in zip(splits, baselines, fits, strict=True):
        trials.append(Trial.of(*_paired_losses(holdout, baseline.link, fit)))
        saved.append((baseline.objective - fit.objective) / holdout.dispersion)
    return _conclude(groups, fits, trials, saved, policy)


def propose_shared_weights(
    members: Sequence[Labelled], policy: WeightPolicy
) -> tuple[Proposal, list[bool]]:
    """Return one proposal for groups with the same signals and weights, and which it helps.

    Each member is judged with links of its own. Otherwise a signal would get credit for telling
    easy tasks from hard ones, which the calibrators already do.
    """
    splits = [_split(member, policy) for member in members]
    trains = [train for train, _ in splits]
    [fit] = solve([_problem(_joined(trains), policy)])
    links = _own_links(trains, fit.weights)
    losses = [
        _paired_losses(holdout, old.link, new)
        for (_, holdout), (old, new) in zip(splits, links, strict=True)
    ]
    saved = sum(
        (old.objective - new.objective) / m.dispersion
        for m, (old, new) in zip(members, links, strict=True)
    )
    trial = Trial.of(*np.hstack(losses))
    [proposal] = _conclude([_joined(members)], [fit], [trial], [saved], policy)
    if proposal.weights is None:
        return proposal, [False] * len(members)
    return proposal, [
        _gains(Trial.of(*_paired_losses(member, old.link, new)), policy)
        for member, (old, new) in zip(members, _own_links(members, proposal.weights), strict=True)
    ]


def _split(labels: Labelled, policy: WeightPolicy) -> tuple[Labelled, Labelled]:
    """Return a group's earlier labels and its held-out latest ones, with at least one in each."""
    cut = min(max(round(len(labels) * (1 - policy.holdout_share)), 1), len(labels) - 1)
    if labels.item is not None:
        # The cut moves up to the next item, unless that would leave nothing to hold out.
        later = np.flatnonzero(np.diff(labels.item[cut - 1 :]))
        cut += int(later[0]) if len(later) else 0
    return labels[:cut], labels[cut:]


def _joined(members: Sequence[Labelled]) -> Labelled:
    """Return the members' labels as one group, thinned evenly if there are very many."""
    joined = Labelled(
        np.concatenate([member.values for member in members], axis=1),
        np.concatenate([member.correct for member in members]),
        np.concatenate([member.weight / member.weight.mean() for member in members]),
        np.concatenate([member.fold for member in members]),
        np.concatenate([member.baseline for member in members]),
        members[0].current,
        any(member.automatic for member in members),
    )
    return joined[:: 1 + len(joined) // _MOST_SHARED]


def _problem(labels: Labelled, policy: WeightPolicy) -> Problem:
    """Return the fit of a group's weights, with its starting point and its pinned signals."""
    signals = len(labels.values)
    centre = np.full(signals, 1 / signals) if labels.current is None else labels.current
    lowest = min(policy.min_weight, 0.5 / signals)
    # A constant says nothing that the link does not, so the labels cannot choose its weight.
    pinned = np.ptp(labels.values, axis=1) == 0
    start = np.maximum(centre, lowest)
    spare = 1 - np.where(pinned, start, lowest).sum()
    if pinned.all() or spare <= 0:
        above = start - lowest
        start = lowest + above / above.sum() * (1 - signals * lowest)
        pinned[:] = True
    else:
        # Current weights on useless signals give a flat link, and so no gradient to follow.
        # Start halfway to the signals that go with being right.
        filled = np.where(np.isnan(labels.values), labels.baseline, labels.values)
        filled -= filled.mean(axis=1, keepdims=True)
        surprise = labels.correct - labels.correct.mean()
        merit = np.maximum(filled @ surprise, 0) / (np.sqrt(np.vecdot(filled, filled)) + 1e-9)
        shares = sum(
            part / part.sum() for part in ((merit + 1e-9) * ~pinned, (centre + 1e-9) * ~pinned)
        )
        start = np.where(pinned, start, lowest + spare * shares / 2)
    return Problem(
        labels.values, labels.correct, labels.weight, centre, start, pinned, policy.ridge, lowest
    )


def _own_links(groups: Sequence[Labelled], weights: Floats) -> list[tuple[Solution, Solution]]:
    """Return, for each group, the fit of a link to its baseline and to the scores of `weights`."""
    before = solve([link_problem(s.baseline, s.correct, s.weight) for s in groups])
    after = solve(
        [link_problem(weighted_scores(s.values, weights), s.correct, s.weight) for s in groups]
    )
    return [(old, replace(new, weights=weights)) for old, new in zip(before, after, strict=True)]


def _paired_losses(labels: Labelled, baseline_link: Floats, fit: Solution) -> Floats:
    """Return four rows: each label's weight, loss now, loss under `fit`, and dispersion."""
    return np.array(
        [
            labels.weight / labels.weight.mean(),
            log_losses(labels.baseline, labels.correct, baseline_link),
            log_losses(weighted_scores(labels.values, fit.weights), labels.correct, fit.link),
            np.full(len(labels), labels.dispersion),
        ]
    )


def _likelihood_ratio(nats_saved: float, fit: Solution) -> float:
    """Return the chi-squared p-value of the loss that a fit's free weights saved."""
    freedom = max(len(fit.weights) - 1, 1)
    return float(chdtrc(freedom, 2 * max(nats_saved, 0)))


def _gains(trial: Trial, policy: WeightPolicy) -> bool:
    """Return whether a trial saved a large enough share of the current log loss."""
    return trial.gain > policy.min_gain * trial.current_log_loss


def _conclude(
    groups: Sequence[Labelled],
    fits: Sequence[Solution],
    trials: Sequence[Trial],
    nats_saved: Sequence[float],
    policy: WeightPolicy,
) -> list[Proposal]:
    """Return the proposals, with each winner refitted on all labels and without each fold.

    `nats_saved` is what each fit gained over the current weights on the earlier labels.
    """
    p_values = [*map(_likelihood_ratio, nats_saved, fits)]
    winners = {
        index: replace(_problem(groups[index], policy), link=fits[index].link)
        for index, trial in enumerate(trials)
        # Labels of one kind reward whichever link is nearer certainty, not better weights.
        if np.ptp(groups[index].correct) > 0
        and _gains(trial, policy)
        and (all if groups[index].automatic else any)(
            [
                trial.z > policy.min_z,
                p_values[index] < policy.decisive_level,
            ]
        )
    }
    refits = {
        index: refit
        for index, refit in zip(winners, solve([*winners.values()]), strict=True)
        if _moves_enough(winners[index], refit.weights, groups[index], policy)
    }
    without_fold = [
        _without(winners[index], groups[index].fold == fold, refit)
        for index, refit in refits.items()
        for fold in range(FOLDS)
    ]
    fold_fits = iter(solve(without_fold))
    proposals = [*map(Proposal, trials, p_values)]
    for index, refit in refits.items():
        proposals[index] = Proposal(
            trials[index],
            p_values[index],
            in_steps(refit.weights, 1000),
            np.array([next(fold_fits).weights for _ in range(FOLDS)]),
        )
    return proposals


def _moves_enough(
    problem: Problem, weights: Floats, labels: Labelled, policy: WeightPolicy
) -> bool:
    """Return whether the fitted weights differ enough from those in force to be published."""
    free = ~problem.pinned
    if free.sum() < 2:
        return labels.current is None and bool(free.any())
    shift = np.abs(weights - problem.centre)[free].sum() / 2 / weights[free].sum()
    return labels.current is None or bool(shift >= policy.min_shift)


def _without(problem: Problem, left_out: Bools, near: Solution) -> Problem:
    """Return the problem without the marked labels, unless they are all, starting from `near`."""
    keep = left_out if left_out.all() else ~left_out
    return replace(
        problem,
        values=problem.values[:, keep],
        correct=problem.correct[keep],
        weight=problem.weight[keep],
        start=near.weights,
        link=near.link,
    )
