"""Shares people's verdicts among the groups, so that each goes where it automates the most."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import ceil

import polars as pl

from ledger_calibration.arrays.segments import Ints
from ledger_calibration.floors.planner import FIRST_LABELS
from ledger_calibration.floors.record import RIGHT, WRONG
from ledger_pipelines.frames import DRAW_SCHEMA
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.policy.records import FACTS, day_number, with_facts
from ledger_pipelines.models.sheets.group_queue import GroupQueue

#: The tables that a queue is made from.
TABLES = ("queue_rows", "agent_versions", "groups", *FACTS)
_SHARED_BY = ("task_type", "input_id", "answer")


@dataclass(frozen=True)
class Draw:
    """The decisions for one sheet, or for one round of the grading page."""

    #: The decisions to grade, in order.
    decision_ids: list[str]
    #: How many of them a log or an earlier draw had drawn.
    drawn_before: int
    #: How many each group has.
    counts: pl.DataFrame
    #: What to store, with no `sheet` number yet; empty if earlier draws cover it all.
    strata: pl.DataFrame
    #: False if these verdicts would only sharpen the figures on accuracy.
    worthwhile: bool


@dataclass(frozen=True)
class Progress:
    """What is proved of one version of an agent on one task, and what the next step takes."""

    agent_id: str
    task_type: str
    agent_version: str | None
    tolerance: float
    certified_share: float
    next_share: float | None
    labels_needed: int | None
    worthwhile: bool


class FleetQueue:
    """The queues of some groups. It stores nothing, and is not safe to share between threads."""

    def __init__(self, builds: Sequence[Inputs], groups: pl.DataFrame, now: datetime) -> None:
        """Take these groups from a build of `TABLES` for each version that runs."""
        self._now, self._queues = now, list[GroupQueue]()
        for build in builds:
            facts = with_facts(build, groups)
            rows = build.frame("queue_rows").join(
                groups, on=GROUP, how="semi", maintain_order="left"
            )
            for key, own in rows.partition_by(GROUP, as_dict=True).items():
                zones = build.config.zones_of(*key)
                self._queues.append(GroupQueue(own, facts[key], zones, day_number(now)))
        places = (
            each.rows.select("id", *_SHARED_BY, queue=number).with_row_index("place")
            for number, each in enumerate(self._queues)
        )
        self._places = pl.concat(places) if self._queues else pl.DataFrame()

    def record(self, decision_id: str, correct: bool | None) -> None:
        """Take a verdict into account. None is a void, which a certificate counts as wrong."""
        self._answer(decision_id, RIGHT if correct else WRONG)

    def forget(self, decision_id: str) -> None:
        """Take back a verdict that was recorded."""
        self._answer(decision_id, None)

    def progress(self) -> list[Progress]:
        """Return where each record stands."""
        found = []
        for queue in self._queues:
            if (ruling := queue.ruling) is None:
                continue
            plan, ladder = queue.plan, ruling.certificate.ladder
            share, labels = None, None
            if plan and ladder and plan.labels >= FIRST_LABELS and (aim := plan.aim()) is not None:
                share, labels = ruling.record.share_from(ladder.cuts[aim]), ceil(plan.cost[aim])
            agent, task, version = queue.rows.select(*GROUP, "agent_version").row(0)
            certified = ruling.figures().get("automation_share", 0.0)
            wanted = bool(plan or queue.upkeep or len(queue.owed()[0]))
            tolerance = ruling.question.tolerance
            found.append(
                Progress(agent, task, version, tolerance, certified, share, labels, wanted)
            )
        return found

    def choose(self, count: int, only_drawn: bool = False) -> Draw:
        """Return up to `count` decisions to grade: those that logs drew, then the queues' next."""
        owed = {queue: queue.owed() for queue in self._queues}
        picks = [(queue, urgent) for queue, (urgent, _) in owed.items()]
        room = count - sum(len(rows) for _, rows in picks)
        if room > 0 and not only_drawn:
            picks += [(queue, queue.next_rows(share)) for queue, share in self._shares(room)]
        worthwhile = any(len(rows) for _, rows in picks)
        if not worthwhile and not only_drawn:
            each = ceil(count / max(sum(bool(len(q.any_rows(1))) for q in self._queues), 1))
            picks = [(queue, queue.any_rows(each)) for queue in self._queues]
        if not only_drawn:
            # Room that is left goes to the logs' other draws, which no floor needs yet.
            picks += [(queue, others) for queue, (_, others) in owed.items()]
        return self._draw(picks, count, worthwhile)

    def _shares(self, room: int) -> list[tuple[GroupQueue, int]]:
        """Return how many rows each queue gets, the most rewarding first.

        A floor needs its verdicts all at once, so each gets its whole next step before another does.
        """
        shares, steps = dict[GroupQueue, int](), dict[GroupQueue, int]()
        for queue in self._queues:
            shares[queue] = min(queue.upkeep, room)
            room -= shares[queue]
        worth = {queue: queue.worth() for queue in self._queues}
        for queue in sorted(worth, key=lambda each: -worth[each][0]):
            if (step := min(worth[queue][1], room)) > 0:
                steps[queue] = len(queue.next_rows(step))
                room -= steps[queue]
        spare = 1 + room / max(sum(steps.values()), 1)
        wanted = {queue: ceil(step * spare) for queue, step in steps.items()}
        return [(q, n) for q in wanted | shares if (n := shares[q] + wanted.get(q, 0))]

    def _draw(self, picks: list[tuple[GroupQueue, Ints]], count: int, worthwhile: bool) -> Draw:
        """Return the first `count` of these rows, with each shared answer once."""
        if not self._queues:
            none = pl.DataFrame(schema=[*GROUP, "count"])
            return Draw([], 0, none, DRAW_SCHEMA.to_frame(), worthwhile)
        rows = pl.concat(
            queue.rows[places].with_columns(
                owed=pl.lit(queue.is_owed(places), pl.Boolean),
                decided_from=queue.rows["decided_at"].min(),
                decided_to=queue.rows["decided_at"].max(),
            )
            for queue, places in picks
        )
        first = pl.col("answer").is_null() | pl.struct(_SHARED_BY).is_first_distinct()
        rows = rows.with_columns(first=first).filter(pl.col("first").cum_sum() <= count)
        new = ~pl.col("owed") & pl.col("listed_on").is_null() & pl.col("sheet").is_null()
        strata = (
            rows.filter(new)
            .group_by(*GROUP, "ordered_by")
            .agg(pl.min("decided_from"), pl.max("decided_to"), reach=pl.max("lot") + 2.0**-49)
            .with_columns(sheet=None, drawn_at=self._now, score_from=0.0)
        )
        rows = rows.filter("first")
        return Draw(
            rows["id"].to_list(),
            rows.filter(~new).height,
            rows.group_by(GROUP).len("count").sort(GROUP),
            strata.select(*DRAW_SCHEMA).cast(DRAW_SCHEMA).sort(GROUP),
            worthwhile,
        )

    def _answer(self, decision_id: str, verdict: int | None) -> None:
        """Give the verdict to the decision, and to those with the same input and answer."""
        if self._places.is_empty():
            return
        found = self._places.filter(id=decision_id)
        if found["answer"].count():
            found = self._places.filter(**found.select(_SHARED_BY).row(0, named=True))
        for (number, shared), own in found.group_by("queue", pl.col("id") != decision_id):
            self._queues[number].answer(own["place"].to_numpy(), verdict, shared=shared)
