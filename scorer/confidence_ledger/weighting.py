"""The raw score's formulas, weighted or learned. The pipeline imports them to replay decisions."""

from bisect import bisect_right
from collections.abc import Collection, Mapping
from itertools import pairwise
from math import exp, isfinite
from typing import Any, NamedTuple, TypeVar

from confidence_ledger.scopes import Scope

#: The signal that the scorer fills in from a group's record.
HISTORY = "historical_accuracy"

#: A learned sum is cut off here, so that no score is exactly 0 or 1.
MOST_LOG_ODDS = 20.0

Setting = TypeVar("Setting")


def most_specific(
    settings: Mapping[Scope, Setting], agent_id: str, task_type: str
) -> Setting | None:
    """Return the setting for this agent and task, else the agent's, the task's or everyone's."""
    for scope in ((agent_id, task_type), (agent_id, None), (None, task_type), (None, None)):
        if scope in settings:
            return settings[scope]
    return None


def default_weights(names: Collection[str], history_weight: float) -> dict[str, float]:
    """Return the weights where none are set: history takes its share, the others split the rest."""
    if HISTORY not in names or len(names) == 1:
        return dict.fromkeys(names, 1.0 / len(names)) if names else {}
    weights = dict.fromkeys(names, (1.0 - history_weight) / (len(names) - 1))
    weights[HISTORY] = history_weight
    return weights


def weighted_mean(signals: Mapping[str, float], weights: Mapping[str, float]) -> float | None:
    """Return Σ w·x / Σ w over the signals present, or None when none of them has any weight."""
    total = weight_sum = 0.0
    for name, value in signals.items():
        weight = weights.get(name, 0.0)
        total += weight * value
        weight_sum += weight
    return total / weight_sum if weight_sum else None


class LearnedScore(NamedTuple):
    """A group's learned score, ready to apply."""

    intercept: float
    #: For each signal, its knots' values and parts, and its part when it is missing.
    maps: tuple[tuple[str, tuple[float, ...], tuple[float, ...], float], ...]
    #: How far each signal can move the sum, as a share of what they all can.
    shares: Mapping[str, float]
    #: The profile's entry, of which the nightly job reads more.
    entry: Mapping[str, Any]

    def parts(self, signals: Mapping[str, float]) -> dict[str, float]:
        """Return what each signal adds to the log-odds: linear between knots, and flat beyond."""
        parts = {}
        for name, xs, ys, missing in self.maps:
            value = signals.get(name)
            if value is None:
                parts[name] = missing
            elif value <= xs[0]:
                parts[name] = ys[0]
            elif value >= xs[-1]:
                parts[name] = ys[-1]
            else:
                above = bisect_right(xs, value)
                x, y = xs[above - 1], ys[above - 1]
                parts[name] = y + (value - x) / (xs[above] - x) * (ys[above] - y)
        return parts

    def score(self, signals: Mapping[str, float]) -> float:
        """Return the raw score of these signals."""
        total = sum(self.parts(signals).values(), self.intercept)
        if abs(total) > MOST_LOG_ODDS:
            total = MOST_LOG_ODDS if total > 0 else -MOST_LOG_ODDS
        return 1.0 / (1.0 + exp(-total))


def read_learned(entry: Mapping[str, Any]) -> LearnedScore:
    """Return the learned score in a profile's entry, or raise ValueError if it is malformed."""
    maps, reach = [], {}
    for name, part in entry["parts"].items():
        xs, ys = (tuple(map(float, part[axis])) for axis in ("knots_x", "knots_y"))
        missing = float(part["missing"])
        if not xs or len(xs) != len(ys) or any(left >= right for left, right in pairwise(xs)):
            raise ValueError("a learned score's knots do not pair up in rising order")
        maps.append((name, xs, ys, missing))
        reach[name] = max(*ys, missing) - min(*ys, missing)
    intercept, total = float(entry["intercept"]), sum(reach.values())
    if not maps or not isfinite(intercept + total):
        raise ValueError("a learned score has no parts, or some that are not finite")
    shares = {name: each / (total or 1.0) for name, each in reach.items()}
    return LearnedScore(intercept, tuple(maps), shares, entry)
