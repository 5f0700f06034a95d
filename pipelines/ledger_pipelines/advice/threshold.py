"""One sentence per group and zone: move its floor, keep it, or collect labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ledger_pipelines.advice.item import Advice
from ledger_pipelines.config.scoring import Costs
from ledger_pipelines.tables.computed.zone_thresholds import NO_TRAFFIC, TOO_FEW_LABELS, UNREVIEWED
from ledger_pipelines.tables.inputs import GROUP, Inputs

INPUTS = ("zone_thresholds", "historical_accuracy")


@dataclass(frozen=True)
class _Zone:
    """A row of `zone_thresholds`, with its group's decisions in the window."""

    agent_id: str
    task_type: str
    zone: str
    tolerance: float
    current_floor: float | None
    current_share: float | None
    current_error_rate: float | None
    current_error_low: float | None
    current_graded_count: int
    certified_floor: float | None
    automation_share: float | None
    error_rate: float | None
    graded_count: int
    labels_needed: int | None
    review_change: float | None
    missed_error_change: float | None
    weekly_decisions: int | None
    new_formula: bool
    profile_version: str | None
    reason: str | None
    decision_count: int

    @property
    def volume(self) -> int:
        """The decisions that an effect is quoted for."""
        return self.weekly_decisions or 1000

    @property
    def period(self) -> str:
        return "a week" if self.weekly_decisions else "per 1,000 decisions"


def advise(inputs: Inputs) -> Iterable[Advice]:
    volumes = inputs.scan("historical_accuracy").select(*GROUP, "decision_count")
    zones = inputs.scan("zone_thresholds").join(volumes, on=GROUP)
    for row in zones.select(*_Zone.__annotations__).collect().iter_rows():
        zone = _Zone(*row)
        advice = _certified if zone.certified_floor is not None else _uncertified
        yield from advice(zone, inputs.config.costs, inputs.config.scorer.waive_certification)


def _certified(zone: _Zone, costs: Costs, waived: bool) -> Iterable[Advice]:
    floor = _floor(zone.certified_floor)
    record = _right(zone.error_rate, zone.graded_count)
    within = f"the {_percent(zone.tolerance)} tolerance"
    # A new historical accuracy shifts every score, and the floor with them.
    stays = zone.current_floor is not None and zone.review_change == 0
    if not zone.new_formula and (stays or zone.certified_floor == zone.current_floor):
        yield _advice(zone, f"Keep {zone.zone} at {floor}: it is {record}, within {within}")
        return
    there = f"where it is {record} and takes {_percent(zone.automation_share)} of decisions"
    if zone.new_formula:
        sentence = f"On the new score, start {zone.zone} at {floor}, {there}"
    elif zone.current_floor is None:
        sentence = f"Open {zone.zone} at {floor}, {there}"
    elif (zone.review_change or 0) < 0:
        sentence = f"Lower {zone.zone} from {_floor(zone.current_floor)} to {floor}, {there}"
    else:
        shown = "over" if _over(zone) else "not shown to be within"
        sentence = (
            f"Raise {zone.zone} from {_floor(zone.current_floor)}, where it is {_right_now(zone)}, "
            f"{shown} {within}, to {floor}, {there}"
        )
    yield _advice(zone, sentence, costs)


def _uncertified(zone: _Zone, costs: Costs, waived: bool) -> Iterable[Advice]:
    within = f"the {_percent(zone.tolerance)} tolerance"
    in_use = bool(zone.current_share)
    if in_use and (zone.current_error_low or 0) > zone.tolerance:
        yield _advice(
            zone,
            f"Stop routing to {zone.zone}: it is {_right_now(zone)}, over {within}, and no "
            "higher floor is certified",
            costs,
        )
    elif in_use and zone.profile_version is not None and not waived:
        sentence = f"Close {zone.zone} for now: no floor is still shown to be within {within}"
        yield _advice(zone, sentence, costs)
    elif zone.reason not in (NO_TRAFFIC, TOO_FEW_LABELS, UNREVIEWED):
        yield _advice(
            zone,
            f"No number of labels would certify {zone.zone} at the error rate seen, which is "
            f"over {within} at every floor: only a better agent or better signals can",
        )
    if zone.reason == UNREVIEWED:
        sentence = f"Draw a review sample of the highest scores: {zone.zone} cannot be certified"
        yield _collect(zone, f"{sentence} while nobody checks them")
    elif zone.reason == TOO_FEW_LABELS:
        yield _collect(zone, f"Collect about {_more(zone)} to certify {zone.zone} within {within}")


def _advice(zone: _Zone, sentence: str, costs: Costs | None = None) -> Advice:
    """With `costs`, a change, and what it does; without, advice to keep what is there."""
    action: Literal["change", "keep"] = "keep" if costs is None else "change"
    effect, gain, unit = ("", None, None) if costs is None else _effect(zone, costs)
    kept_as_is = costs is None and zone.certified_floor is None
    return Advice(
        agent_id=zone.agent_id,
        task_type=zone.task_type,
        kind="threshold",
        subject=zone.zone,
        action=action,
        current=_floor(zone.current_floor),
        proposed=_floor(zone.current_floor if kept_as_is else zone.certified_floor),
        expected_gain=gain,
        gain_unit=unit,
        impact=0.0 if costs is None else _impact(zone),
        reason=f"{sentence}{effect}.",
    )


def _collect(zone: _Zone, sentence: str) -> Advice:
    return Advice(
        agent_id=zone.agent_id,
        task_type=zone.task_type,
        kind="collect_labels",
        subject=f"{zone.zone} floor",
        action="collect",
        proposed=None if zone.labels_needed is None else _more(zone),
        reason=f"{sentence}.",
    )


def _effect(zone: _Zone, costs: Costs) -> tuple[str, float | None, str | None]:
    """The end of the sentence, and the gain with its unit."""
    if not zone.review_change or zone.missed_error_change is None:
        return "", None, None
    reviews, errors = zone.review_change * zone.volume, zone.missed_error_change * zone.volume
    if reviews < 0:
        text = f"saves {_about(-reviews, 'review')} {zone.period}"
        text += f" and lets {_about(errors, 'more error')} through"
        gain, unit = -reviews, f"reviews saved {zone.period}"
    else:
        text = f"catches {_about(-errors, 'more error')} {zone.period}"
        text += f" for {_about(reviews, 'more review')}"
        gain, unit = -errors, f"errors caught {zone.period}"
    if costs.review is not None:
        # Without a price for errors, only the reviews can be priced.
        kind = "review" if costs.missed_error is None else "net"
        gain = -reviews * costs.review - errors * (costs.missed_error or 0)
        amount = f"{abs(gain):,.{0 if abs(gain) >= 100 else 2}f} {costs.currency}".strip()
        text += f", a {kind} {'saving' if gain >= 0 else 'cost'} of {amount}"
        unit = f"{costs.currency or 'money'} saved {zone.period}"
    return f"; that {text}", gain + 0.0, unit


def _impact(zone: _Zone) -> float:
    """Errors caught count in full; a review saved counts as the error rate that is tolerated."""
    reviews, errors = zone.review_change or 0.0, zone.missed_error_change or 0.0
    return (-reviews * zone.tolerance if reviews < 0 else -errors) * zone.decision_count


def _over(zone: _Zone) -> bool:
    return (zone.current_error_rate or 0) > zone.tolerance


def _right_now(zone: _Zone) -> str:
    return _right(zone.current_error_rate, zone.current_graded_count)


def _right(error_rate: float | None, count: int) -> str:
    if error_rate is None:
        return "unchecked"
    return f"right {_percent(1 - error_rate)} of the time ({count:,} graded)"


def _percent(share: float | None) -> str:
    return "null" if share is None else f"{round(100 * share, 1):g}%"


def _floor(floor: float | None) -> str:
    return "closed" if floor is None else f"{floor:.12g}"


def _about(amount: float, noun: str) -> str:
    if amount < 0.95:
        return f"under one {noun}"
    return f"about {round(amount):,} {noun}{'s' * (round(amount) != 1)}"


def _more(zone: _Zone) -> str:
    return f"{zone.labels_needed:,} more label{'s' * (zone.labels_needed != 1)}"
