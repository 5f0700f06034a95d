"""Each group's review queue, as its stored draws make it.

Each decision has a fixed random **lot**. A draw appends to the queue the decisions with the next
lots, at every score, graded already or not. So any first part of the queue is a random sample,
whatever was graded before and why.
"""

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Floats
from ledger_calibration.evidence.coverage import stretches
from ledger_calibration.floors.record import RUNGS
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.queries import stored_query

SPEC = '''
description = """One row per answered decision of a group with a review queue: its place there, and its draw as
accuracy counts it."""
inputs = ["decision_draws", "vetted_outcomes", "draws", "group_names", "group_settings"]
keep = "internal"
by_shard = true
row_level = true

[columns]
sheet = ["integer", "The draw that put the decision in the queue, if people have come that far."]
sheet_day = ["integer", "The day of that draw, counted from 1970."]
queue_lot = ["fraction", "The decision's lot, which orders it within its draw."]
as_logged = ["boolean", "A sheet of release 2.0 added the decision with the log's own draw."]
listed_on = ["integer", "The first draw that listed the decision."]
by_sheet = ["boolean", "The decision was open to the queue's draws."]
after_sheet = ["boolean", "The decision is newer than all that the queue has sampled."]
queue_drawn = ["boolean", "The queue, or another fair sample, took the decision."]
queue_probability = ["fraction", "The chance that the decision had of being taken."]
'''

_SCHEMA = pl.Schema(
    {
        "decision_key": pl.UInt32(),
        **dict.fromkeys(["sheet", "sheet_day", "listed_on"], pl.Int32()),
        **dict.fromkeys(["queue_lot", "queue_probability"], pl.Float64()),
        **dict.fromkeys(["as_logged", "by_sheet", "after_sheet", "queue_drawn"], pl.Boolean()),
    }
)


def compute(inputs: Inputs) -> pl.DataFrame:
    """Return the places of the decisions of each group that has a stored draw."""
    draws = inputs.frame("draws").filter(pl.col("drawn_at") < inputs.day.cutoff)
    draws = draws.join(inputs.frame("group_names"), on=GROUP).sort(
        "sheet", "group_key", "score_from"
    )
    if draws.is_empty():
        return _SCHEMA.to_frame()
    rows = inputs.query(stored_query("queue_candidates"), stored_draws=draws)
    return _with_sample(inputs, rows.hstack(_places(rows, draws))).select(*_SCHEMA).cast(_SCHEMA)


def _places(rows: pl.DataFrame, draws: pl.DataFrame) -> pl.DataFrame:
    """Return the draw that put each row in the queue, if people have come that far, and its lot.

    Release 2.0 ranked the decisions that the log had drawn from 0 to 1, and the others from 1 to 2.
    A sheet of its that got no further than 1 adds its rows with the log's draw, `as_logged`.
    """
    group, filled, logged = (
        rows["group_key"].to_numpy(),
        rows["from_sheet"].to_numpy(),
        rows["review_drawn"],
    )
    record = (
        rows.select(pl.struct("group_key", "agent_version").rank("dense")).to_series().to_numpy()
    )
    decided, due = (
        rows[name].to_physical().fill_null(0).to_numpy() for name in ("decided_at", "due_at")
    )
    place, second = 4.0 * group + rows["score"].to_numpy(), ~logged.fill_null(False).to_numpy()
    sheet, day, listed_on = np.zeros((3, rows.height), dtype=np.int32)
    whole, queue_lot = np.zeros(rows.height, dtype=np.bool_), np.zeros(rows.height)
    for strata in draws.partition_by("sheet", "ordered_by"):
        number, drawn_on, kind = strata.select(
            "sheet", pl.col("drawn_at").dt.epoch("d"), "ordered_by"
        ).row(0)
        owner, reach = strata["group_key"].to_numpy(), strata["reach"].to_numpy()
        lot = rows["input_lot" if kind == "input_id" else "id_lot"].to_numpy()
        near = np.flatnonzero(~whole & (lot < reach.max()))
        edges = 4.0 * owner + strata["score_from"].to_numpy()
        stratum = np.maximum(edges.searchsorted(place[near], "right") - 1, 0)
        first, last, drawn_at = (
            strata[name].to_physical().to_numpy()[stratum]
            for name in ("decided_from", "decided_to", "drawn_at")
        )
        inside = (
            (owner[stratum] == group[near]) & (first <= decided[near]) & (decided[near] <= last)
        )
        inside &= due[near] <= drawn_at
        covered, offset = near[inside], kind is None
        rank = lot[covered] + (second[covered] & offset)
        listed = rank < reach[stratum[inside]]
        deepest = np.full(record.max(initial=0) + 1, -1.0)
        np.maximum.at(
            deepest, record[covered[listed & filled[covered]]], rank[listed & filled[covered]]
        )
        depth = deepest[record[covered]]
        whole[covered] = lot[covered] + offset <= depth
        in_draw = (lot[covered] <= depth) & (depth < 1) & logged.is_not_null().to_numpy()[covered]
        added = covered[whole[covered] | (in_draw & (sheet[covered] == 0))]
        sheet[added], day[added], queue_lot[added] = number, drawn_on, lot[added]
        listed_on[covered[listed & (listed_on[covered] == 0) & (not offset)]] = number
    places = pl.DataFrame(
        [sheet, day, queue_lot, ~whole],
        ["sheet", "sheet_day", "queue_lot", "as_logged"],
        orient="col",
    )
    return places.select(pl.when(pl.col("sheet") > 0).then(pl.all())).with_columns(
        listed_on=pl.Series(listed_on).replace(0, None)
    )


def _with_sample(inputs: Inputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows with whether the queue has sampled them, and the chance that each had of it.

    People see the high scores further down the queue than the low ones. A row is sampled if one
    with no higher score was graded after it in the same day's draws, and its chance is the sampled
    share of its band.
    """
    record, queued = ["group_key", "agent_version"], ~pl.col("as_logged")
    place = pl.when(queued).then(pl.col("sheet") + pl.col("queue_lot"))
    ordered = rows.sort(*record, "score", -place, nulls_last=True)
    depth = pl.when("from_sheet").then(place).otherwise(0).fill_null(0).cum_max()
    depth = depth.over(*record, "sheet_day")
    newest = pl.col("decided_at").filter(queued).max().over(record)
    # Work that is a little newer than the last queued row was still open to the draw.
    covered = pl.col("day") <= newest.dt.date()
    ordered = ordered.with_columns(
        sampled=(place <= depth).fill_null(False),
        by_sheet=covered.fill_null(False),
        after_sheet=~covered,
        band=(pl.col("score").rank("min").cast(pl.Int64) - 1).over(record)
        * RUNGS
        // pl.len().over(record),
        record=pl.struct(record).rle_id(),
    )
    cell = (ordered["record"].cast(pl.Int64) * RUNGS + ordered["band"]).to_numpy()
    size = RUNGS * (int(ordered["record"].to_numpy().max(initial=0)) + 1)
    covered_count, sampled_count = (
        np.bincount(cell, ordered[name].to_numpy(), size).astype(np.float64).reshape(-1, RUNGS)
        for name in ("by_sheet", "sampled")
    )
    stretch = stretches(covered_count, sampled_count).ravel().take(cell) + cell // RUNGS * RUNGS
    covered_rows = pl.col("by_sheet").sum().over(pl.Series(stretch)).clip(1)
    share = ordered.select(
        pl.col("sampled").sum().over(pl.Series(stretch)) / covered_rows
    ).to_series()

    fair, rate = _other_draw(inputs, ordered)
    return ordered.with_columns(
        queue_drawn=pl.col("sampled") | pl.Series(fair),
        queue_probability=rate + (1 - rate) * share.to_numpy(),
    )


def _other_draw(inputs: Inputs, rows: pl.DataFrame) -> tuple[Bools, Floats]:
    """Return which rows another fair sample took, and the chance that each had of it.

    That is a logged draw on a day whose draw was graded, or a sample that is declared random.
    """
    drawn, zone = pl.col("review_drawn"), ("group_key", "agent_version", "zone")
    other = pl.col("graded") & ~pl.col("from_sheet") & pl.col("random_sample")
    done = pl.col("graded").filter(drawn.fill_null(True)).mean().over(*zone, "day")
    complete = (done >= inputs.config.verifiers.complete_share).fill_null(True)
    taken = pl.when(complete).then(drawn.fill_null(True)).otherwise(other & drawn.is_null())
    rows = rows.with_columns(taken=taken, logged=complete & drawn.is_not_null(), complete=complete)
    share = pl.col("taken").mean().over(*zone, "logged", "complete")
    rate = pl.when("logged").then(pl.col("review_probability").fill_null(share)).otherwise(share)
    return rows["taken"].to_numpy(), rows.select(rate).to_series().to_numpy()
