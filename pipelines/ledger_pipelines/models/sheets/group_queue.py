"""One record's review queue in memory: its plan, its next rows, and the answers given since."""

from functools import cached_property
from math import ceil

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Ints
from ledger_calibration.floors import planner
from ledger_calibration.floors.record import NOT_YET, PENDING, RIGHT, WRONG
from ledger_calibration.floors.rules import FIRST_RUNG
from ledger_pipelines.config.scoring import Zone
from ledger_pipelines.models.policy.certificates import zone_record
from ledger_pipelines.models.policy.records import BLANK, Row
from ledger_pipelines.models.policy.rulings import Ruling

#: A certified zone is kept watched by this part of the spot checks that its latest days promise.
_UPKEEP, _UPKEEP_DAYS, _MOST_A_DAY = 0.5, 14, 10
_AS_COUNTED = (
    "score",
    "held_under",
    "day_number",
    "step_day",
    "queue_step",
    "chance",
    "state",
    "face_state",
    "doubt",
    "judged",
    "promised",
)


class GroupQueue:
    """The rows of `queue_rows` for one version of an agent on one task."""

    def __init__(self, rows: pl.DataFrame, facts: Row, zones: tuple[Zone, ...], today: int) -> None:
        """Plan nothing yet. `today` is the day on which a new draw is made, in days since 1970."""
        self.rows, self.facts, self._zones, self._today = rows, facts, zones, today
        self._top = max((n for n, zone in enumerate(zones) if zone.tolerance), default=None)
        self._stored = rows["verdict"].to_numpy()
        self.verdict, self.score = self._stored.copy(), rows["score"].fill_null(0).to_numpy()
        strictest = min(zone.tolerance or 1 for zone in zones)
        self._free = rows["held_under"].to_numpy() <= strictest
        #: The rows that a log drew, and that have no verdict.
        waits = (pl.col("state") == PENDING) | (pl.col("doubt") == BLANK)
        self._owed = (
            rows.select(waits & (pl.col("queue_step") == 0)).to_series().to_numpy() & self._free
        )
        self._from_queue = np.zeros(rows.height, dtype=np.bool_)

    def answer(self, places: Ints, verdict: int | None, *, shared: bool) -> None:
        """Give these rows a verdict, or with None take back the one given."""
        places = places[self._stored[places] == PENDING]
        self.verdict[places] = self._stored[places] if verdict is None else verdict
        self._from_queue[places] = (verdict is not None and not shared) & ~self._owed[places]
        self.__dict__.pop("ruling", None)

    @cached_property
    def ruling(self) -> Ruling | None:
        """Return the ruling on the top zone, as a run would give it with the answers so far."""
        if self._top is None:
            return None
        zone, rows = self._zones[self._top], self.rows
        entries = {name: rows[name].fill_null(0).to_numpy().copy() for name in _AS_COUNTED}
        depth = np.flatnonzero(self._from_queue).max(initial=-1) + 1
        added = (np.arange(rows.height) < depth) & (entries["queue_step"] == 0)
        queued = added | (entries["queue_step"] > 0)
        entries["queue_step"] = (queued.cumsum() + 9) // 10 * queued
        entries["step_day"][added], entries["chance"][added] = self._today - 7, 1
        changed = added | (self.verdict != self._stored)
        entries["state"][changed] = entries["face_state"][changed] = self.verdict[changed]
        entries["doubt"][changed] = 0
        graded = np.isin(entries["state"], [RIGHT, WRONG]) & rows["item"].is_not_null().to_numpy()
        rank = pl.col("score").rank("ordinal", descending=True).over("item")
        entries["pairs"] = np.zeros(rows.height)
        entries["pairs"][graded] = (
            rows.select("score", "item").filter(graded).select(rank - 1).to_series()
        )
        entries["count"], entries["ungraded"] = (
            np.ones(rows.height),
            (self.verdict == PENDING) * 1.0,
        )
        by_day = np.argsort(entries["day_number"], kind="stable")
        entries = {name: values[by_day] for name, values in entries.items()}
        entries["place"] = by_day
        record = zone_record(entries, self._zones, self._top, np.inf, self.facts)
        if not record.inside.any() or zone.tolerance is None:
            return None
        return Ruling(record, record.question(zone.tolerance, zone.tolerance_of == "all"))

    @property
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

    def owed(self, *, needed: bool = True) -> Ints:
        """Return the drawn rows that wait, and are overdue or `needed` by a floor; or the others."""
        lowest = self.ruling.lowest_in_reach() if self.ruling else 0
        overdue = (self.rows["due_at"].dt.epoch("d") <= self._today).fill_null(False).to_numpy()
        waits = self._owed & self._waiting
        urgent = waits & ((self.score >= lowest) | overdue) | self._gaps
        return np.flatnonzero(urgent if needed else waits & ~urgent)

    def upkeep(self) -> int:
        """Return how many verdicts a certified zone needs on its latest work, to stay watched."""
        ruling, days = self.ruling, self.rows["day_number"].to_numpy()
        if ruling is None or ruling.certificate.floor == np.inf:
            return 0
        latest = (days > days.max() - _UPKEEP_DAYS) & (self.score >= ruling.certificate.floor)
        promised = np.bincount(days.max() - days[latest], self.rows["promised"].to_numpy()[latest])
        missing = (
            _UPKEEP * promised.clip(0, _MOST_A_DAY).sum()
            - np.isin(self.verdict[latest], [RIGHT, WRONG]).sum()
        )
        return max(ceil(missing), 0)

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
        if upkeep := min(self.upkeep(), count):
            # What earlier draws left ungraded is old work, and would not keep the zone watched.
            fresh = self._toward(certified, upkeep, fresh=True)
            rows = np.append(fresh, rows[~np.isin(rows, fresh)])[:count]
        return rows

    def any_rows(self, count: int) -> Ints:
        """Return the next rows at any score."""
        return np.flatnonzero(self._waiting & ~self._owed & ~self._gaps)[:count]

    @property
    def _waiting(self) -> Bools:
        waiting: Bools = self.verdict == PENDING
        return waiting

    @property
    def _gaps(self) -> Bools:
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
        counts = (self.rows["day_number"].to_numpy() >= ladder.days[0]) & self._free
        counts &= (self.rows["queue_step"].to_numpy() == 0) if fresh else ~self._gaps
        kept = np.flatnonzero(counts & ~(self._owed & self._waiting) & (self.verdict != NOT_YET))
        tolerance = self.ruling.question.tolerance
        score, cut = self.score[kept], ladder.cuts[rung]
        return kept[planner.next_rows(score, self.verdict[kept], cut, count, tolerance)]
