"""Turns a group's rows of `decision_evidence` into the record of each of its zones."""

from dataclasses import dataclass, field, fields, replace
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Bools, Floats, Ints, run_starts, summable
from ledger_calibration.evidence.coverage import unwatched_days
from ledger_calibration.floors.certificate import Question
from ledger_calibration.floors.planner import attainable, likely_rates
from ledger_calibration.floors.record import NOT_YET, PENDING, Ladder, Record, is_graded
from ledger_pipelines.config.scoring import Zone
from ledger_pipelines.models.inputs import GROUP, Inputs, Row

Columns = dict[str, NDArray[Any]]

#: The columns of other tables that a certificate needs of each group.
FACTS = {
    "verdict_sources": ("rests_on", "corrects_judge", "contradicted", "checked_count"),
    "lost_verdicts": ("lost_count", "lost_share"),
    "group_items": ("item_correlation", "daily_dispersion", "brief"),
    "drift_status": ("change_began_on",),
    "scoring_activity": ("last_day", "weekly_decisions", "daily_decisions"),
}
#: The codes of `evidence_doubt` in `macros.sql`.
BLANK, HIDDEN, UNUSED = 1, 2, 3
#: However busy a zone is, this many spot checks a day keep it watched.
ENOUGH_A_DAY = 10
#: The review queue is weighed in steps of this many rows.
_STEP_ROWS = 10
#: Sheets come about this many days apart. A step of the queue is dated so long before its draw,
#: and the verdicts of so many latest days are not missed yet.
_BETWEEN_SHEETS = 7
#: The estimate of what more verdicts would reach starts from this tolerance, whichever is asked.
_USUAL_TOLERANCE = 0.05
_EPOCH = date(1970, 1, 1).toordinal()
_AS_THEY_ARE = [
    "day",
    "chance",
    "state",
    "face_state",
    "verdict",
    "doubt",
    "judged",
    "promised",
    "held",
    "held_under",
]


def day_number(day: date) -> int:
    """Return the days since 1970, which is how a record holds a date."""
    return day.toordinal() - _EPOCH


def as_date(number: int) -> date:
    """Return the date of a day of the record."""
    return date.fromordinal(_EPOCH + number)


def with_facts(inputs: Inputs, groups: pl.DataFrame) -> dict[tuple[str, str], Row]:
    """Return the row of each of these groups, with its `FACTS`, by agent and task."""
    for table, columns in FACTS.items():
        groups = groups.join(inputs.frame(table, *GROUP, *columns), on=GROUP, how="left")
    groups = groups.with_columns(window_start=day_number(inputs.day.window_start))
    return groups.rows_by_key(GROUP, named=True, include_key=True, unique=True)


def group_records(evidence: pl.DataFrame, score_column: str = "score") -> dict[int, Columns]:
    """Return the rows of `decision_evidence` as arrays for each group, in the order of their days.

    A night and the grading page both come this way, so they count steps and items alike. `place`
    says which row of `evidence` each decision is.
    """
    rows = {name: evidence[name].to_numpy() for name in _AS_THEY_ARE}
    group, score, row = (
        evidence[name].to_numpy() for name in ("group_key", score_column, "decision_key")
    )
    rows |= {"step_day": rows["day"].astype(np.int64), "score": np.where(score > 0, score, 0)}
    rows |= {"queue_step": np.zeros(len(score), np.int32), "pairs": np.zeros(len(score))}
    if evidence["sheet"].count():
        sheet, lot, day = (
            evidence[name].to_numpy() for name in ("sheet", "queue_lot", "sheet_day")
        )
        queued, rank = _ranked(~np.isnan(sheet), group, sheet, lot, row)
        rows["queue_step"][queued] = 1 + rank // _STEP_ROWS
        rows["step_day"][queued] = np.maximum(day[queued] - _BETWEEN_SHEETS, 1)
    if evidence["item"].count():
        # Each verdict pairs with those on its item at higher scores.
        item = evidence["item"].to_numpy()
        graded, rank = _ranked(is_graded(rows["state"]) & ~np.isnan(item), item, -score, row)
        rows["pairs"][graded] = rank
    # Forced reviews count as the group's work even where the formula gives them no score.
    place = np.flatnonzero(~np.isnan(score) | (rows["held_under"] == 1))
    # NumPy sorts the narrowest integers several times as fast.
    keys = [each.astype(np.min_scalar_type(each.max(initial=0))) for each in (rows["day"], group)]
    place = place[np.lexsort([key[place] for key in keys])]
    rows, group = {name: each.take(place) for name, each in rows.items()}, group[place]
    rows["place"], starts = place, run_starts(group, np.array([0])).tolist()
    return {
        int(group[low]): {name: values[low:high] for name, values in rows.items()}
        for low, high in pairwise([*starts, len(group)])
    }


def _ranked(among: Bools, partition: Ints, *order: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the places of the rows `among`, and the rank of each in its partition, from 0."""
    places = np.flatnonzero(among)
    places = places[np.lexsort([key[places] for key in reversed((partition, *order))])]
    return places, np.arange(len(places)) - partition[places].searchsorted(partition[places])


def lowest_floor(zones_below: tuple[Zone, ...]) -> float:
    """Return the score under which no floor may go: that of the nearest zone with no tolerance."""
    return max(zone.floor for zone in zones_below if zone.tolerance is None)


@dataclass(frozen=True)
class ZoneRecord:
    """The part of a group's record that one zone could take."""

    #: All of the group's decisions, and which of them are under the zone's ceiling and not held.
    whole: Columns
    inside: Bools
    facts: Row
    #: No floor goes under this score.
    lowest: float
    _rates: dict[tuple[Ladder, float], Floats] = field(default_factory=dict)

    @cached_property
    def own(self) -> Columns:
        """Return the zone's decisions."""
        if self.inside.all():
            return self.whole
        return {name: values[self.inside] for name, values in self.whole.items()}

    @cached_property
    def ladder(self) -> Ladder:
        """Return the record as a certificate counts it."""
        own, pairs = self.own, self.own["pairs"] * (self.facts["item_correlation"] or 0)
        if pairs.any():
            # Items are known only in the window. Those that recur go on growing before it.
            graded = is_graded(own["state"])
            times = graded.sum() / max(graded[self._in_window(own["day"])].sum(), 1)
            pairs = pairs * times ** (1 if self.facts["brief"] else 2)
        record = Record(*(own[each.name] for each in fields(Record)))
        return Ladder(replace(record, pairs=pairs), self.lowest)

    @cached_property
    def at_face_value(self) -> Ladder:
        """Return the record with every verdict believed, and the graded work taken as random."""
        record, skipped, on_a_judge = self.ladder.record, self.ladder.skipped, self.rests_on_judge
        if not (on_a_judge or skipped.any() or self.own["doubt"].any()):
            return self.ladder
        state = np.where(skipped, NOT_YET, self.own["face_state"])
        chance = np.where((record.chance > 0) & (not on_a_judge), record.chance, np.nan)
        if on_a_judge:
            none = np.zeros_like(record.day)
            record = replace(record, queue_step=none, judged=none)
        return Ladder(replace(record, state=state, chance=chance), self.lowest)

    @property
    def rests_on_judge(self) -> bool:
        """Return whether the group's verdicts come from a judge that people have not checked."""
        return bool(self.facts["rests_on"] == "judge")

    @cached_property
    def verdict_count(self) -> int:
        """Return the number of verdicts, whether or not a certificate can use them."""
        return int(np.count_nonzero(is_graded(self.own["face_state"])))

    @cached_property
    def ungraded_scores(self) -> Floats:
        """Return the scores of the decisions that people could still grade, in rising order."""
        return np.sort(self.own["score"][self.own["verdict"] == PENDING])

    def question(self, tolerance: float, of_all: bool = False) -> Question:
        """Return what the zone is asked, with what is known of its group."""
        facts, change = self.facts, self.facts["change_began_on"]
        return Question(
            tolerance,
            float(self.inside.mean()) if of_all else None,
            facts["lost_share"] or 0.0,
            (facts["daily_dispersion"] or 1) > 1,
            change and day_number(change),
        )

    def attainable(self, question: Question) -> float:
        """Return the floor that many more verdicts would probably certify, with every block lifted."""
        if self._outlook is None:
            return np.inf
        ladder, rates = self._outlook
        rung = attainable(rates, question.tolerances(ladder.shares))
        return np.inf if rung is None else float(ladder.cuts[rung])

    @cached_property
    def _outlook(self) -> tuple[Ladder, Floats] | None:
        """Return the record since any drift, at face value, and each rung's likely error rate."""
        ladder, change = self.at_face_value, self.question(_USUAL_TOLERANCE).change_day or 0
        if change > ladder.days[-1]:
            return None
        if change > ladder.days[0]:
            ladder = Ladder(ladder.record.after(change - 1), self.lowest)
        return ladder, self.likely_rates(ladder, _USUAL_TOLERANCE)

    def likely_rates(self, ladder: Ladder, tolerance: float, earlier: Floats | float = 0) -> Floats:
        """Return each rung's likely error rate. The plan and the estimate mostly want the same."""
        if (ladder, tolerance) not in self._rates:
            self._rates[ladder, tolerance] = likely_rates(ladder, tolerance, earlier)
        return self._rates[ladder, tolerance]

    def share_from(self, floor: float, since: int = 0) -> float:
        """Return the share of the window's decisions from the day `since` that a floor takes."""
        day = self.whole["day"]
        counted = self._in_window(day) & (day >= since)
        taken = counted & self.inside & (self.whole["score"] >= floor)
        return int(np.count_nonzero(taken)) / (int(np.count_nonzero(counted)) or 1)

    def doubted(self, floor: float, doubt: int) -> int:
        """Return the decisions from a floor up that have this doubt. A skipped row is a blank."""
        doubted = (self.own["doubt"] == doubt) | (self.ladder.skipped & (doubt == BLANK))
        return int(np.count_nonzero(doubted & (self.own["score"] >= floor)))

    def unwatched_since(self, floor: float) -> int | None:
        """Return the day from which the work above a floor has had next to no usable verdict."""
        own, ladder, above = self.own, self.ladder, self.own["score"] >= floor
        usable = is_graded(own["state"]) & (own["doubt"] != BLANK)
        promised = np.bincount(ladder.day, summable(own["promised"]) * above)
        labels = np.bincount(ladder.day, usable & above).astype(np.float64)
        due = promised > 0
        if ladder.has_queue:
            graded_since = labels[::-1].cumsum()[::-1] > 0
            due &= (ladder.days <= ladder.days[-1] - _BETWEEN_SHEETS) | graded_since
        days, ends = ladder.days[due], np.array([0, due.sum()])
        stopped = unwatched_days(ends, days, promised[due].clip(0, ENOUGH_A_DAY), labels[due])[1]
        return int(days[stopped][0]) if stopped.any() else None

    def _in_window(self, day: NDArray[Any]) -> Bools:
        """Return which of these days are in the window, as undated decisions always are."""
        inside: Bools = (day >= self.facts["window_start"]) | (day == 0)
        return inside
