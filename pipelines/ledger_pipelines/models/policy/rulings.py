"""The ruling on one zone: its certificate, what stands in the way, and what more verdicts would do."""

from dataclasses import replace
from functools import cached_property
from math import ceil

import numpy as np

from ledger_calibration.arrays.segments import Bools, Floats
from ledger_calibration.floors import planner
from ledger_calibration.floors.certificate import Certificate, Question, certify
from ledger_calibration.floors.rules import FIRST_RUNG
from ledger_pipelines.models.inputs import Row
from ledger_pipelines.models.policy.records import BLANK, HIDDEN, UNUSED, ZoneRecord, as_date
from ledger_pipelines.models.policy.remedies import remedy

NO_TRAFFIC = "no decision falls in the zone"
UNREVIEWED = "its highest scores are never reviewed"
TOO_MANY_ERRORS = "too many errors at every floor"
TOO_FEW_LABELS = "too few labels"
OUT_OF_REACH = "its error rate is too near the tolerance for labels to settle it"
REDUNDANT = "it is no looser than the zone above it"
BLOCKED = "the evidence for it is in doubt"

#: A doubt that costs an open zone less than this share of the work is not named.
SLIGHT_SHARE = 0.03
#: A budget aims at the best rung that this many days of it could prove: at first, and once
#: there is a floor. Verdicts on a narrow rung count little for a wider one.
_PLANNED_DAYS = (7, 10)
#: Labels are not asked for beyond this multiple of the record's decisions (or of 1,000).
_WITHIN_REACH = 5
#: Blocks that no number of new verdicts is known to lift.
_BEYOND_LABELS = {"hidden_errors", "lost_verdicts", "reviews_stopped"}


class Ruling:
    """What one zone's record allows at one tolerance."""

    def __init__(self, record: ZoneRecord, question: Question) -> None:
        """Apply the four rules, and close the zone if nobody is watching it."""
        self.record, self.question = record, question
        self.certificate = found = certify(record.ladder, self.question)
        self.floor, self.limits = found.floor, dict[str, int | None](found.limits)
        if found.floor < np.inf:
            since = record.unwatched_since(found.floor)
            if since or record.facts.get("silent"):
                self.floor, self.limits = np.inf, self.limits | {"reviews_stopped": since}

    def figures(self) -> Row:
        """Return the floor and the work that it takes."""
        found = self.certificate
        if self.floor == np.inf or found.ladder is None:
            return {}
        return {
            "certified_floor": self.floor,
            "automation_share": self._share(self.floor),
            "error_rate": round(found.error_rate, 9),
            "graded_count": int(found.ladder.labels[found.rung]),
        }

    def explanation(self, hoped: float, was_open: bool) -> Row:
        """Return why the zone takes no more. At face value it would end at the score `hoped`."""
        record, closed = self.record, self.floor == np.inf
        candidate, doubts = self._candidate()
        reasons, row = [*doubts, *self.limits], Row(ungraded_count=len(record.ungraded_scores))
        needed = self._labels_needed() if closed and _BEYOND_LABELS.isdisjoint(reasons) else {}
        if closed and not reasons:
            if needed and record.facts["corrects_judge"] and row["ungraded_count"]:
                candidate, reasons = record.attainable(self.question), ["unchecked_judge"]
            elif was_open and self.question.change_day:
                # What is left of the record may never have proved the floor that a drift took away.
                self.limits["recent_errors"], reasons = self.question.change_day, ["recent_errors"]
        days = {name: as_date(day) for name, day in self.limits.items() if day}
        row |= needed | {"blocked_by" if closed else "narrowed_by": reasons}
        if closed:
            doubted = bool(doubts) or (candidate < np.inf and reasons != ["unchecked_judge"])
            silent_since = record.facts["last_day"] if "reviews_stopped" in reasons else None
            row["blocked_since"] = min(days.values(), default=silent_since)
            row["reason"] = self._reason(doubted)
        if candidate < np.inf:
            share = max(self._share(candidate) - self._share(hoped), 0)
            row |= {"candidate_floor": candidate, "candidate_share": share}
        details = {"since": days, "blank_count": record.doubted(candidate, BLANK)}
        details["hidden_count"] = record.doubted(candidate, HIDDEN)
        return row | {"remedy": remedy(reasons, record.facts | details | row)}

    def lowest_in_reach(self) -> float:
        """Return the lowest score at which a missing verdict stands in the way of a floor."""
        ladder, aim = self.certificate.ladder, self.plan and self.plan.aim()
        next_floor = np.inf if ladder is None or aim is None else ladder.cuts[aim]
        attainable = self.record.attainable(self.question)
        lowest = min(next_floor, attainable, self._believed.floor, self.certificate.floor)
        return lowest if lowest < np.inf else 0

    def gaps(self) -> Bools:
        """Return the record's stray blanks in the queue, which endanger the floor that it has earned."""
        floor = min(self._believed.floor, self.certificate.floor)
        gaps: Bools = self.record.ladder.gaps & (self.record.own["score"] >= floor)
        return gaps

    def review_plan(self) -> list[float]:
        """Return the score from which a budget is mostly spent, and the chances of `review_chances`."""
        record, ladder, plan = self.record, self.certificate.ladder, self.plan
        budget, cut = record.facts["budget"], self.certificate.floor
        days = _PLANNED_DAYS[bool(cut < np.inf)]
        verdicts = days * budget * record.facts["daily_decisions"]
        if (
            ladder
            and plan
            and plan.worthwhile
            and (aim := plan.aim(verdicts, ahead=True)) is not None
        ):
            cut = float(ladder.cuts[aim])
        cut = cut if cut < np.inf else 0.0
        chances = planner.review_chances(budget, record.share_from(cut))
        return [cut, *(float(f"{each:.3g}") for each in (*chances, min(budget, 1)))]

    @cached_property
    def plan(self) -> planner.Plan | None:
        """Return what more verdicts would do, unless an alarm has left no record."""
        ladder = self.certificate.ladder
        if ladder is None or self._rates is None:
            return None
        ungraded = self.record.ungraded_scores
        supply = (len(ungraded) - ungraded.searchsorted(ladder.cuts)).astype(np.float64)
        tolerances = self.question.tolerances(ladder.shares)
        return planner.plan(self.certificate, self._rates, tolerances, supply)

    @cached_property
    def _believed(self) -> Certificate:
        """Return the certificate that the verdicts would support at face value."""
        record, question = self.record, replace(self.question, lost_share=0.0)
        if record.at_face_value is record.ladder and question == self.question:
            return self.certificate
        return certify(record.at_face_value, question)

    @cached_property
    def _rates(self) -> Floats | None:
        """Return each rung's likely error rate, going by the verdicts at face value."""
        found = self._believed
        if found.ladder is None:
            return None
        return self.record.likely_rates(
            found.ladder, self.question.tolerance, found.earlier_verdicts()
        )

    def _share(self, floor: float) -> float:
        """Return the share of the work from a floor up; of recent work, if its scores have moved."""
        moved = self.limits.get("harder_work") or self.limits.get("inflated_scores")
        return self.record.share_from(floor, moved or 0)

    def _candidate(self) -> tuple[float, list[str]]:
        """Return the floor at face value, and the doubts that keep the zone from it."""
        record, found = self.record, self.certificate
        floor = min(self._believed.floor, found.floor)
        gain = self._share(floor) - self._share(found.floor)
        if floor == found.floor or (found.floor < np.inf and gain < SLIGHT_SHARE):
            on_its_word = found.floor == np.inf and record.rests_on_judge
            return found.floor, ["unchecked_judge"] * on_its_word
        if record.rests_on_judge:
            return floor, ["unchecked_judge"]
        # Blank or hidden verdicts may have rung an alarm that true ones would not have.
        self.limits = {
            name: day
            for name, day in self.limits.items()
            if name in self._believed.limits or name == "reviews_stopped"
        }
        counted = record.ladder.labels[-1]
        errors = {
            "sample_unknown": record.doubted(floor, BLANK),
            "hidden_errors": record.doubted(floor, HIDDEN),
            "lost_verdicts": self.question.lost_share * counted,
        }
        doubts = [name for name, count in errors.items() if count > max(errors.values()) / 5]
        if record.doubted(floor, UNUSED) > counted / 5:
            doubts = list(dict.fromkeys(["sample_unknown", *doubts]))
        return (floor, doubts) if doubts else (found.floor, [])

    def _labels_needed(self) -> Row:
        """Return the verdicts that the next floor takes, and the decisions to supply them."""
        plan, ladder, record = self.plan, self.certificate.ladder, self.record
        if plan is None or ladder is None or (aim := plan.aim()) is None:
            return {}
        if record.verdict_count < planner.FIRST_LABELS or self._too_dear(plan.cost[aim]):
            return {}
        lacking = plan.cost[aim] - plan.supply[aim]
        decisions = max(lacking, 0) / max(self._share(ladder.cuts[aim]), 0.01)
        return {
            "labels_needed": ceil(round(plan.cost[aim], 6)),
            "decisions_needed": ceil(round(decisions, 6)),
        }

    def _too_dear(self, labels: float) -> bool:
        """Return whether no team would grade so many."""
        return bool(labels > _WITHIN_REACH * max(len(self.record.inside), 1000))

    def _reason(self, doubted: bool) -> str:
        """Return why no floor is certified."""
        plan, ladder = self.plan, self._believed.ladder
        events = self.limits.keys() - {"reported_errors"}
        if events or (doubted and self._believed.floor < np.inf):
            return BLOCKED
        if plan is None or ladder is None or self._rates is None:
            return TOO_MANY_ERRORS
        if not ladder.shares[-1]:
            return NO_TRAFFIC
        is_new = not self._believed.earlier_verdicts().any()
        if is_new and ladder.labels[-1] < planner.FIRST_LABELS:
            return TOO_MANY_ERRORS if plan.refuted else TOO_FEW_LABELS
        if is_new and not ladder.labels[FIRST_RUNG]:
            return UNREVIEWED
        if (aim := plan.aim()) is not None and not self._too_dear(plan.cost[aim]):
            return TOO_FEW_LABELS
        near = (self._rates <= self.question.tolerances(ladder.shares))[FIRST_RUNG:].any()
        return OUT_OF_REACH if near else TOO_MANY_ERRORS
