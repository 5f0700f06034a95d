"""Fits the five calibrators for every group, and chooses one.

A thin group's own holdout is too noisy to pick a winner. So `pooled` is the standing candidate,
identity gives way only to evidence, and another method has to beat both clearly.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, expit, ndtr, ndtri

from ledger_calibration.arrays.curves import CLIP, Curves, clipped_logit
from ledger_calibration.arrays.knots import Knots
from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio
from ledger_calibration.assessment.claims import Assessment, assess_groups
from ledger_calibration.assessment.metrics import Predictions
from ledger_calibration.calibrators.blend import fit_history_blend
from ledger_calibration.calibrators.isotonic import fit_isotonic
from ledger_calibration.calibrators.pooled import Pooling, fit_pooled
from ledger_calibration.calibrators.temperature import fit_temperature, temperature_knots

METHODS = ("identity", "temperature", "isotonic", "history_blend", "pooled")
_RIVALS = ("temperature", "isotonic", "history_blend")
#: With fewer held-out labels a lead is too skewed to be read as normal.
_MIN_CONTEST = 30
#: How far thinning may move a published map.
_KNOT_TOLERANCE = 0.002


@dataclass(frozen=True)
class ChoicePolicy:
    """The figures behind the fits and the choice. The first three are as in `assess_groups`."""

    level: float = 0.05
    tolerance: float = 0.05
    negligible_gap: float = 0.02
    history_share: float = 0.7
    nearby_radius: float = 0.1
    min_nearby: int = 10
    pooling: Pooling = field(default_factory=Pooling)


@dataclass(frozen=True)
class Calibrators:
    """One entry per group in every array."""

    #: Each method's maps, fitted on all labels. Without labels a group has only identity.
    maps: dict[str, Knots]
    temperature: Floats
    #: Each method's loss on the holdout when fitted without it.
    holdout_log_loss: dict[str, Floats]
    #: The chosen method.
    method: NDArray[np.str_]
    #: The log loss per held-out decision that the choice saved; NaN for identity.
    gain: Floats
    #: Whose holdout that was: `group`, `task` or `agent`; empty for identity.
    gain_scope: NDArray[np.str_]
    #: Accuracy less the mean claim, over all labels.
    gap: Floats


def fit_calibrators(
    train: Curves, holdout: Curves, agent: Ints, task: Ints, policy: ChoicePolicy
) -> Calibrators:
    """Return each group's five calibrators, and the one to use.

    They are fitted on `train`, compared on `holdout`, and then refitted on both.

    `agent` and `task` hold a number from 0 for each group. A chosen map other than identity never
    falls, and never gives 0 or 1.
    """
    # numpy releases the interpreter's lock, so the trial runs beside the refit.
    with ThreadPoolExecutor(1) as beside:
        trial = beside.submit(_try_all, train, holdout, agent, task, policy)
        everything = (train + holdout).graded()
        temperature, maps = _fit_all(everything, agent, task, policy)
        assessment = assess_groups(
            everything,
            level=policy.level,
            tolerance=policy.tolerance,
            negligible_gap=policy.negligible_gap,
        )
    tried = trial.result()
    maps["identity"] = Knots.identity(train.n_groups)
    maps["temperature"] = temperature_knots(temperature)

    gain, scope = _case_for_pooled(
        everything.coarse,
        assessment,
        maps["pooled"],
        tried,
        {"task": task, "agent": agent},
        policy.level,
    )
    choice = np.where(gain > 0, METHODS.index("pooled"), 0)

    clear = -ndtri(policy.level / len(_RIVALS))
    for rival in _RIVALS:
        rival_gain = tried[rival].gain_over(tried["identity"])
        wins = (assessment.flagged | (choice > 0)) & maps[rival].monotone
        wins &= holdout.effective_count >= _MIN_CONTEST
        wins &= rival_gain > np.where(scope == "group", gain, 0)
        wins &= tried[rival].lead_over(tried["pooled"]) > clear
        choice[wins], gain[wins], scope[wins] = METHODS.index(rival), rival_gain[wins], "group"

    for name in ("history_blend", "pooled"):
        maps[name] = maps[name].thinned(_KNOT_TOLERANCE)
    for name in _RIVALS:
        margin = CLIP * (choice == METHODS.index(name))[maps[name].group]
        maps[name] = replace(maps[name], y=np.clip(maps[name].y, margin, 1 - margin))
    return Calibrators(
        maps={name: maps[name] for name in METHODS},
        temperature=temperature,
        holdout_log_loss={name: tried[name].log_loss for name in METHODS},
        method=np.array(METHODS)[choice],
        gain=np.where(choice > 0, gain, np.nan),
        gain_scope=scope,
        gap=everything.mean(everything.correct - everything.weight * everything.score),
    )


def _fit_all(
    curves: Curves, agent: Ints, task: Ints, policy: ChoicePolicy
) -> tuple[Floats, dict[str, Knots]]:
    """Return the temperatures, and the maps of the methods that have no formula."""
    return fit_temperature(curves), {
        "isotonic": fit_isotonic(curves),
        "history_blend": fit_history_blend(
            curves,
            history_share=policy.history_share,
            radius=policy.nearby_radius,
            min_nearby=policy.min_nearby,
        ),
        "pooled": fit_pooled(curves, agent, task, policy.pooling),
    }


def _try_all(
    train: Curves, holdout: Curves, agent: Ints, task: Ints, policy: ChoicePolicy
) -> dict[str, Predictions]:
    """Return what each method predicts for `holdout` when it is fitted on `train`."""
    holdout = holdout.graded()
    temperature, maps = _fit_all(train.graded(), agent, task, policy)
    predicted = {name: knots(holdout.group, holdout.score) for name, knots in maps.items()}
    predicted["identity"] = holdout.score
    predicted["temperature"] = expit(clipped_logit(holdout.score) / holdout.spread(temperature))
    return {name: Predictions.of(holdout, predicted[name]) for name in METHODS}


def _case_for_pooled(
    curves: Curves,
    assessment: Assessment,
    pooled: Knots,
    tried: dict[str, Predictions],
    families: dict[str, Ints],
    level: float,
) -> tuple[Floats, NDArray[np.str_]]:
    """Return the holdout gain on which each group leaves identity, and whose holdout showed it.

    The gain is 0 for a group that stays with identity.
    """
    own_gain = tried["pooled"].gain_over(tried["identity"])
    held_out = tried["pooled"].curves.effective_count
    refuted = tried["pooled"].lead_over(tried["identity"]) < ndtri(level)
    plausible = _leans_the_same_way(curves, assessment, pooled) & (
        assessment.finding != "calibrated"
    )

    gain, scope = np.zeros(curves.n_groups), np.full(curves.n_groups, "", dtype="U5")
    for name, family in families.items():
        shared_gain = ratio(_totals(family, own_gain * held_out), _totals(family, held_out), 0.0)
        suspect = assessment.flagged | (
            plausible & _family_rejects(curves, assessment, family, level)
        )
        leaves = suspect & (shared_gain > 0) & ~refuted & (gain == 0)
        gain[leaves], scope[leaves] = shared_gain[leaves], name
    own = (own_gain > 0) & (assessment.flagged | (gain > 0))
    gain[own], scope[own] = own_gain[own], "group"
    return gain, scope


def _family_rejects(curves: Curves, assessment: Assessment, family: Ints, level: float) -> Bools:
    """Return whether each group's family is miscalibrated, all one way or each in its own.

    The first is a z-test of the summed surplus, and the second is Fisher's sum of log p-values.
    """
    claim = np.clip(curves.score, CLIP, 1 - CLIP)
    scale = ratio(curves.effective_count, curves.total_weight, 0.0)
    surplus = curves.sum(curves.correct - curves.weight * claim) * scale
    variance = curves.sum(curves.weight_sq * claim * (1 - claim)) * scale**2
    z = ratio(np.abs(_totals(family, surplus)), np.sqrt(_totals(family, variance)), 0.0)

    tested = np.isfinite(assessment.p_value)
    surprise = -2 * np.log(np.where(tested, np.maximum(assessment.p_value, 1e-300), 1))
    fisher = chdtrc(2 * _totals(family, tested * 1.0), _totals(family, surprise))
    rejects: Bools = (2 * ndtr(-z) < level / 2) | (fisher < level / 2)
    return rejects


def _leans_the_same_way(curves: Curves, assessment: Assessment, pooled: Knots) -> Bools:
    """Return whether each group's own labels favour its pooled map enough to adopt it.

    Without this, bad agents get their perfect neighbours recalibrated. The bar, a log likelihood
    ratio, rises with the labels as the BIC penalty for three parameters does, and rises further
    in a fleet where few groups are shown to be wrong. Its constants come from simulation.
    """
    mapped = Predictions.of(curves, pooled(curves.group, curves.score))
    size = curves.effective_count
    evidence = size * mapped.gain_over(Predictions.of(curves, curves.score))
    wrong = assessment.flagged.sum()
    odds_against = (np.count_nonzero(size) - wrong + 0.5) / (wrong + 0.5)
    bar = 0.7 + 1.5 * np.log(np.maximum(size / 30, 1)) + np.log(np.clip(odds_against, 1, 4))
    leans: Bools = evidence > bar
    return leans


def _totals(family: Ints, values: Floats) -> Floats:
    """Return, for each group, the sum over its family."""
    return np.bincount(family, values).astype(np.float64)[family]
