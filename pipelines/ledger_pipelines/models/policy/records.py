"""Turns a group's rows of `evidence_counts` into the core's records, and asks them for floors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ledger_calibration.arrays.segments import Bools, Floats, run_starts
from ledger_calibration.evidence.coverage import unwatched_days
from ledger_calibration.floors.certificate import Question
from ledger_calibration.floors.planner import attainable, likely_rates
from ledger_calibration.floors.record import NOT_YET, RIGHT, WRONG, Ladder, Record
from ledger_pipelines.models.inputs import GROUP, Inputs

Row = dict[str, Any]

#: The tables that `group_facts` reads.
FACTS = (
    *("verdict_sources", "lost_verdicts", "group_items"),
    *("drift_status", "scoring_activity"),
)
#: The codes of `evidence_doubt`.
BLANK, HIDDEN, UNUSED = 1, 2, 3
#: However busy a zone is, this many spot checks a day keep it watched.
_ENOUGH_A_DAY = 10
#: Where verdicts come from sheets, the latest days are not missed yet.
_BETWEEN_SHEETS = 7
#: The estimate of what more verdicts would reach starts from this tolerance, whichever is asked.
_USUAL_TOLERANCE = 0.05
_EPOCH = date(1970, 1, 1).toordinal()


def as_date(day_number: int) -> date:
    """Return the date of a day of the record."""
    return date.fromordinal(_EPOCH + day_number)


def group_facts(inputs: Inputs, groups: pl.DataFrame) -> list[Row]:
    """Return what other tables say of each of these groups."""
    facts = groups
    for table, *columns in (
        ("verdict_sources", "rests_on", "corrects_judge", "contradicted", "checked_count"),
        ("lost_verdicts", "lost_count", "lost_share"),
        ("group_items", "item_correlation", "daily_dispersion", "brief"),
        ("drift_status", "change_began_on"),
        ("scoring_activity", "last_day", "weekly_decisions", "daily_decisions"),
    ):
        rows = inputs.frame(table, *GROUP, *columns)
        facts = facts.join(rows, on=GROUP, how="left", maintain_order="left")
    start = inputs.day.window_start.toordinal() - _EPOCH
    return facts.with_columns(window_start=start).to_dicts()


def by_record(counts: pl.DataFrame) -> Iterator[tuple[tuple[int, bool], dict[str, NDArray[Any]]]]:
    """Yield the columns of each group number and kind of score."""
    columns = {each.name: each.to_numpy() for each in counts.cast({pl.Int32: pl.Int64})}
    key = 2 * columns["group"].astype(np.int64) + columns["as_logged"]
    starts = [*run_starts(key, np.array([0, len(key)])).tolist(), len(key)]
    for low, high in pairwise(starts):
        own = {name: values[low:high] for name, values in columns.items()}
        yield (int(key[low]) // 2, bool(key[low] % 2)), own


@dataclass(frozen=True)
class ZoneRecord:
    """The part of a group's record that one zone could take."""

    #: All of the group's entries, and which of them are under the zone's ceiling and not held.
    entries: dict[str, NDArray[Any]]
    inside: Bools
    facts: Row
    #: No floor goes under this score.
    lowest: float

    @cached_property
    def own(self) -> dict[str, NDArray[Any]]:
        """Return the zone's entries."""
        if self.inside.all():
            return self.entries
        return {name: values[self.inside] for name, values in self.entries.items()}

    @cached_property
    def ladder(self) -> Ladder:
        """Return the record as a certificate counts it."""
        own, pairs = self.own, self.own["pairs"] * (self.facts["item_correlation"] or 0)
        if pairs.any():
            # Items are known only in the window. Those that recur go on growing before it.
            graded = own["count"] * np.isin(own["state"], [RIGHT, WRONG])
            times = graded.sum() / max(graded[self._in_window(own)].sum(), 1)
            pairs = pairs * times ** (1 if self.facts["brief"] else 2)
        names = (
            "count",
            "score",
            "day_number",
            "step_day",
            "queue_step",
            "chance",
            "state",
            "judged",
        )
        return Ladder(Record(*(own[name] for name in names), pairs), self.lowest)  # type: ignore[call-arg]

    @cached_property
    def at_face_value(self) -> Ladder:
        """Return the record with every verdict believed, and the graded work taken as random."""
        record, state = self.ladder.record, self.own["face_state"]
        state = np.where(self.ladder.skipped, NOT_YET, state)
        record = replace(
            record, state=state, chance=np.where(record.chance > 0, record.chance, np.nan)
        )
        if self.facts["rests_on"] == "judge":
            none, unknown = np.zeros_like(record.day), np.full(len(state), np.nan)
            record = replace(
                record, step_day=record.day, queue_step=none, judged=none, chance=unknown
            )
        return Ladder(record, self.lowest)

    @cached_property
    def in_doubt(self) -> bool:
        """Return whether the record may look better at face value."""
        skips = self.ladder.in_queue.any() and self.ladder.skipped.any()
        return bool(self.own["doubt"].any() or skips or self.facts["rests_on"] == "judge")

    @cached_property
    def at_face_value_labels(self) -> float:
        """Return the number of verdicts, whether or not a certificate can use them."""
        state = self.own["face_state"]
        return float(self.own["count"] @ ((state == RIGHT) | (state == WRONG)))

    def question(self, tolerance: float, of_all: bool) -> Question:
        """Return what the zone is asked, with what is known of its group."""
        facts, change = self.facts, self.facts["change_began_on"]
        return Question(
            tolerance,
            self.own["count"].sum() / self.entries["count"].sum() if of_all else None,
            facts["lost_share"] or 0.0,
            (facts["daily_dispersion"] or 1) > 1,
            change and change.toordinal() - _EPOCH,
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
        ladder = self.at_face_value if self.in_doubt else self.ladder
        if (change := self.question(_USUAL_TOLERANCE, False).change_day) and change > ladder.days[
            0
        ]:
            if change > ladder.days[-1]:
                return None
            ladder = Ladder(ladder.record.after(change - 1), self.lowest)
        return ladder, likely_rates(ladder, _USUAL_TOLERANCE)

    def share_from(self, floor: float, since: int = 0) -> float:
        """Return the share of the group's decisions in the window that the zone takes."""
        count, score = self._window
        if since:
            count = count * (self.entries["day_number"][-len(count) :] >= since)
        return float(count @ (score >= floor) / max(count.sum(), 1))

    @cached_property
    def _window(self) -> tuple[Floats, Floats]:
        """Return the counts of the entries from the first in the window on, and the zone's scores."""
        inside = self._in_window(self.entries)
        rows = slice(int(inside.argmax()), None)
        score = np.where(self.inside[rows], self.entries["score"][rows], -np.inf)
        return self.entries["count"][rows] * inside[rows], score

    def total_from(self, floor: float, values: Floats) -> float:
        """Return the sum of a value for each of the zone's entries, from a floor up."""
        return float(values @ (self.own["score"] >= floor))

    def doubted(self, floor: float, doubt: int) -> float:
        """Return the decisions from a floor up that have this doubt."""
        return self.total_from(floor, self.own["count"] * (self.own["doubt"] == doubt))

    def unwatched_since(self, floor: float) -> int | None:
        """Return the day from which the work above a floor has had next to no usable verdict."""
        own, ladder = self.own, self.ladder
        above, counted = (
            own["score"] >= floor,
            ladder.in_state(RIGHT, WRONG) * (own["doubt"] != BLANK),
        )
        promised, labels = (
            np.bincount(ladder.day, each * above) for each in (own["promised"], counted)
        )
        due = promised > 0
        if ladder.in_queue.any():
            due &= (ladder.days <= ladder.days[-1] - _BETWEEN_SHEETS) | (
                labels[::-1].cumsum()[::-1] > 0
            )
        days, ends = ladder.days[due], np.array([0, due.sum()])
        stopped = unwatched_days(
            ends, days, promised[due].clip(0, _ENOUGH_A_DAY), labels[due].astype(np.float64)
        )[1]
        return int(days[stopped][0]) if stopped.any() else None

    def _in_window(self, entries: dict[str, NDArray[Any]]) -> Bools:
        inside: Bools = (entries["day_number"] >= self.facts["window_start"]) | (
            entries["day_number"] == 0
        )
        return inside
