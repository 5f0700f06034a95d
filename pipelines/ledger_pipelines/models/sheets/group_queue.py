"""One record's review queue in memory: its plan, its next rows, and the answers given since."""

from functools import cached_property
from math import ceil

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Ints
from ledger_calibration.floors import planner
from ledger_calibration.floors.record import NOT_YET, PENDING, is_graded
from ledger_calibration.floors.rules import FIRST_RUNG
from ledger_pipelines.config.scoring import Zone
from ledger_pipelines.models.inputs import Row
from ledger_pipelines.models.policy.records import (
    BLANK,
    ENOUGH_A_DAY,
    ZoneRecord,
    group_records,
    lowest_floor,
)
from ledger_pipelines.models.policy.rulings import Ruling

#: A certified zone is kept watched by this part of the spot checks that its latest days promise.
_UPKEEP, _UPKEEP_DAYS = 0.5, 14
#: What is worked out once for each set of answers.
_CACHED = ("ruling", "plan", "upkeep", "_gaps")


class GroupQueue:
    """The rows of `queue_rows` for one version of an agent on one task."""

    def __init__(self, rows: pl.DataFrame, facts: Row, zones: tuple[Zone, ...], today: int) -> None:
        """Plan nothing yet. `today` is the day on which a new draw is made, in days since 1970."""
        self.rows, self.facts, self._zones, self._today = rows, facts, zones, today
        self._top = max((n for n, zone in enumerate(zones) if zone.tolerance), default=0)
        self._stored = rows["verdict"].to_numpy()
        self.verdict, self.score = self._stored.copy(), rows["score"].fill_null(0).to_numpy()
        self._day, self._free = rows["day"].to_numpy(), ~rows["held"].to_numpy()
        self._queued = rows["sheet"].is_not_null().to_numpy()
        waits = ((rows["state"] == PENDING) | (rows["doubt"] == BLANK)).to_numpy()
        #: The rows that a log drew, and that have no verdict.
        self._owed = waits & ~self._queued & self._free
        self._from_queue = np.zeros(rows.height, dtype=np.bool_)

    def answer(self, places: Ints, verdict: int | None, *, shared: bool) -> None:
        """Give these rows a verdict, or with None take back the one given."""
        places = places[self._stored[places] == PENDING]
        self.verdict[places] = self._stored[places] if verdict is None else verdict
        self._from_queue[places] = (verdict is not None and not shared) & ~self._owed[places]
        for name in _CACHED:
            vars(self).pop(name, None)

    @cached_property
    def ruling(self) -> Ruling | None:
        """Return the ruling on the top zone, as a run would give it with the answers so far."""
        zone = self._zones[self._top]
        whole = next(iter(group_records(self._with_answers()).values()), None)
        if zone.tolerance is None or whole is None or whole["held"].all():
            return None
        record = ZoneRecord(
            whole, ~whole["held"], self.facts, lowest_floor(self._zones[: self._top])
        )
        return Ruling(record, record.question(zone.tolerance, zone.tolerance_of == "all"))

    def _with_answers(self) -> pl.DataFrame:
        """Return the rows as they will be stored: each down to the last answer joins the queue."""
        depth = np.flatnonzero(self._from_queue).max(initial=-1) + 1
        added = (np.arange(self.rows.height) < depth) & ~self._queued
        changed, verdict = added | (self.verdict != self._stored), pl.Series(self.verdict)
        next_sheet = pl.col("listed_on").fill_null(np.iinfo(np.int32).max)
        changes: list[tuple[Bools, Row]] = [
            (added, {"sheet": next_sheet, "sheet_day": self._today, "chance": 1.0}),
            (changed, {"state": verdict, "face_state": verdict, "verdict": verdict, "doubt": 0}),
        ]
        return self.rows.with_columns(
            pl.when(pl.Series(where)).then(value).otherwise(name).alias(name)
            for where, values in changes
            for name, value in values.items()
        )

    @cached_property
    def plan(self) -> planner.Plan | None:
        """Return the plan, if more verdicts are worth people's time and there are rows to grade."""
        plan = self.ruling and self.ruling.plan
        return plan if plan and plan.worthwhile and len(self._toward(plan.aim(), 1)) else None

    def worth(self) -> tuple[float, int]:
        """Return the decisions that a verdict would automate here, and the verdicts to give first."""
        if (plan := self.plan) is None:
            return 0.0, 0
        if (aim := plan.aim()) is None:
            return 1e-9 * self.rows.height, int(planner.FIRST_LABELS - plan.labels)
        return plan.gain[aim] * self.rows.height / plan.cost[aim], ceil(plan.cost[aim])

    def is_owed(self, places: Ints) -> pl.Series:
        """Return which of these rows were drawn already, and wait."""
        return pl.Series((self._owed | self._gaps)[places])

    def owed(self) -> tuple[Ints, Ints]:
        """Return the drawn rows that wait: those that are overdue or that a floor needs, and the rest."""
        lowest = self.ruling.lowest_in_reach() if self.ruling else 0
        overdue = (self.rows["due_at"].dt.epoch("d") <= self._today).fill_null(False).to_numpy()
        waits = self._owed & self._waiting
        urgent = waits & ((self.score >= lowest) | overdue) | self._gaps
        return np.flatnonzero(urgent), np.flatnonzero(waits & ~urgent)

    @cached_property
    def upkeep(self) -> int:
        """Return how many verdicts a certified zone needs on its latest work, to stay watched."""
        if self.ruling is None or (floor := self.ruling.certificate.floor) == np.inf:
            return 0
        age = self._day.max() - self._day
        latest = (age < _UPKEEP_DAYS) & (self.score >= floor)
        promised = np.bincount(age[latest], self.rows["promised"].to_numpy()[latest])
        wanted = _UPKEEP * promised.clip(0, ENOUGH_A_DAY).sum()
        return max(ceil(wanted - is_graded(self.verdict[latest]).sum()), 0)

    def next_rows(self, count: int) -> Ints:
        """Return the next rows: the upkeep, then for the rung aimed at, the certified one, or any."""
        plan = self.plan
        certified = self.ruling.certificate.rung if self.ruling else None
        rung = plan.aim(count) if plan else certified
        # With too few verdicts for a plan, the highest scores show soonest whether there is hope.
        rows = self._toward(FIRST_RUNG if plan and rung is None else rung, count)
        if plan and len(rows) < (least := int(min(count, planner.FIRST_LABELS - plan.labels))):
            # Trust and a plan need these first verdicts, also where the highest scores run out.
            others = self.any_rows(least + len(rows))
            rows = np.append(rows, others[~np.isin(others, rows)])[:least]
        if upkeep := min(self.upkeep, count):
            # What earlier draws left ungraded is old work, and would not keep the zone watched.
            fresh = self._toward(certified, upkeep, fresh=True)
            rows = np.append(fresh, rows[~np.isin(rows, fresh)])[:count]
        return rows

    def any_rows(self, count: int) -> Ints:
        """Return the next rows at any score."""
        return np.flatnonzero(self._waiting & ~self._owed & ~self._gaps)[:count]

    @property
    def _waiting(self) -> Bools:
        """Return the rows that have no verdict yet."""
        waiting: Bools = self.verdict == PENDING
        return waiting

    @cached_property
    def _gaps(self) -> Bools:
        """Return the queue's stray blanks, which endanger the floor that the record has earned."""
        gaps = np.zeros(self.rows.height, dtype=np.bool_)
        if self.ruling:
            gaps[self.ruling.record.own["place"][self.ruling.gaps()]] = True
        return gaps

    def _toward(self, rung: int | None, count: int, *, fresh: bool = False) -> Ints:
        """Return the next rows for a rung of the present record; if `fresh`, from beyond the queue."""
        ladder = self.ruling.certificate.ladder if self.ruling else None
        if rung is None or self.ruling is None or ladder is None:
            return self.any_rows(count)
        # Rows from before an alarm prove nothing, and held work is reviewed anyway.
        counts = (self._day >= ladder.days[0]) & self._free
        counts &= ~self._queued if fresh else ~self._gaps
        kept = np.flatnonzero(counts & ~(self._owed & self._waiting) & (self.verdict != NOT_YET))
        tolerance = self.ruling.question.tolerance
        score, cut = self.score[kept], ladder.cuts[rung]
        return kept[planner.next_rows(score, self.verdict[kept], cut, count, tolerance)]
