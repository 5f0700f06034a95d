"""Which decisions the review sheets drew, and with what chance.

Each decision has a fixed random **rank**: from 0 to 1 if its log says that it was drawn for review,
and from 1 to 2 if not. A sheet draws a stratum's decisions in order of rank, graded already or not,
and lists the ungraded ones. So any first part of a sheet is a random sample, whatever was graded
before and why, and a later sheet only goes further down the same order.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio
from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.inputs import GROUP, Inputs
from ledger_pipelines.models.verdicts.picking import in_window


def lots(ids: pl.Series, config: Config) -> Floats:
    """Return a number from 0 to 1 for each id. Recorded draws rely on it, so it must never change."""
    with engine.borrow(config.engine) as connection:
        engine.share_text(connection, "decisions", ids.to_frame("id"))
        lot = "('0x' || md5(id)[:12])::ubigint / 2 ** 48"
        found: Floats = connection.sql(f"select {lot} from decisions").pl().to_series().to_numpy()
    return found


def sheets_over(inputs: Inputs, rows: pl.DataFrame) -> Iterator[tuple[Ints, Ints, pl.DataFrame]]:
    """Yield for each sheet in turn the rows that it covers, the stratum of each, and its strata."""
    numbers = inputs.frame("group_names").with_row_index("group")
    draws = inputs.frame("draws").filter(pl.col("drawn_at") < inputs.day.cutoff)
    draws = draws.join(numbers, on=GROUP).sort("sheet", "group", "score_from")
    group = rows["group"].to_numpy()
    place = 4.0 * group + rows["score"].to_numpy()
    decided, due = (
        rows[name].to_physical().fill_null(0).to_numpy() for name in ("decided_at", "due_at")
    )
    for strata in draws.partition_by("sheet"):
        owner = strata["group"].to_numpy()
        edges = 4.0 * owner + strata["score_from"].to_numpy()
        stratum = np.maximum(edges.searchsorted(place, "right") - 1, 0)
        first, last, drawn_at = (
            strata[name].to_physical().to_numpy().take(stratum)
            for name in ("decided_from", "decided_to", "drawn_at")
        )
        inside = (owner.take(stratum) == group) & (decided >= first) & (decided <= last)
        covered = np.flatnonzero(inside & (due <= drawn_at))
        yield covered, stratum.take(covered), strata


def queue_places(inputs: Inputs, rows: pl.DataFrame) -> pl.DataFrame:
    """Return for each row the sheet that put it in its group's queue, if any did, and its lot.

    A sheet adds the decisions that it covers, at every score, down to its deepest filled lot. One
    that got no further than the log's own draw adds them with that draw, `as_logged`.
    """
    lot, group = lots(rows["id"], inputs.config), rows["group"].to_numpy()
    logged, filled = rows["review_drawn"], rows["from_sheet"].to_numpy()
    rank = lot + ~logged.fill_null(False).to_numpy()
    sheet, day = np.zeros((2, rows.height), dtype=np.int32)
    whole = np.zeros(rows.height, dtype=np.bool_)
    for covered, stratum, strata in sheets_over(inputs, rows):
        free = ~whole.take(covered)
        covered, stratum = covered[free], stratum[free]
        listed = covered[
            filled.take(covered) & (rank[covered] < strata["reach"].to_numpy()[stratum])
        ]
        deepest = np.full(inputs.frame("group_names").height, -1.0)
        np.maximum.at(deepest, group.take(listed), rank.take(listed))
        depth, own = deepest.take(group.take(covered)), lot.take(covered)
        whole[covered] = own + 1 <= depth
        in_draw = (own <= depth) & (depth < 1) & logged.is_not_null().to_numpy().take(covered)
        added = covered[whole[covered] | (in_draw & (sheet[covered] == 0))]
        if len(added):
            sheet[added], day[added] = strata.select("sheet", pl.col("drawn_at").dt.epoch("d")).row(
                0
            )
    places = pl.DataFrame({"sheet": sheet, "sheet_day": day, "queue_lot": lot, "as_logged": ~whole})
    return places.select(pl.when(pl.col("sheet") > 0).then(pl.all()))


def with_sheet_draws(
    inputs: Inputs, decisions: pl.DataFrame, from_sheet: pl.Series, graded: pl.Series
) -> pl.DataFrame:
    """Return the decisions with the draw and its chance as the filled part of the sheets makes them.

    `graded` marks those that need no person's verdict any more. The result also has `by_sheet`,
    for those that a sheet has sampled, and `after_sheet`, for those that wait for the next one.
    """
    sheeted = (
        inputs.frame("group_names")
        .with_row_index("group")
        .join(inputs.frame("draws"), on=GROUP, how="semi")
    )
    if sheeted.is_empty():
        return decisions
    rows = (
        decisions.with_row_index("row")
        .with_columns(from_sheet=from_sheet, graded=graded)
        .filter(
            pl.col("group").is_in(sheeted["group"].implode()),
            in_window(inputs),
            ~pl.col("abstained"),
        )
    )
    queued, chance = _logged_draw(inputs, rows)
    rank = lots(rows["id"], inputs.config) + np.where(queued, 0.0, 1.0)
    reach = _filled_reach(inputs, rows, rank)

    # A day whose own draw has been graded needs no sheet to make it a sample.
    days = Cells(rows, "group", "day")
    done = ratio(days.sum(queued & rows["graded"].to_numpy()), days.sum(queued), 0.0)
    complete = (done >= inputs.config.verifiers.complete_share).take(days.index)
    reach = np.where(complete & (reach > 0), np.maximum(reach, 1), reach)
    chance = chance * np.minimum(reach, 1) + (1 - chance) * np.maximum(reach - 1, 0)

    sampled, groups = pl.Series(reach > 0), Cells(rows, "group")
    newest = groups.max(pl.when(sampled).then("decided_at"))[groups.index]
    changed = rows["row"].filter(sampled)

    def where_sampled(name: str, values: Floats | Bools) -> pl.Series:
        return decisions[name].clone().scatter(changed, pl.Series(values).filter(sampled))

    return decisions.with_columns(
        review_drawn=where_sampled("review_drawn", rank < reach),
        review_probability=where_sampled("review_probability", chance),
        by_sheet=where_sampled("by_sheet", reach > 0),
        after_sheet=decisions["after_sheet"]
        .clone()
        .scatter(rows["row"].filter(rows["decided_at"] > newest), True),
    )


def _logged_draw(inputs: Inputs, rows: pl.DataFrame) -> tuple[Bools, Floats]:
    """Return which rows were drawn apart from any sheet, and the chance that each had of it.

    Where no draw is logged, other verdicts count as one if they are known to be a random sample.
    """
    unlogged, rate = pl.col("review_drawn").is_null(), pl.col("review_probability")
    other = pl.col("graded") & ~pl.col("from_sheet")
    zones = Cells(rows, "group", "zone", unlogged)
    promised = zones.exact_sum(rate)
    as_promised = (promised > 0) & (
        np.abs(zones.count(other) - promised) <= 3 * np.sqrt(promised) + 1
    )
    declared = inputs.group_setting("random_sample").cast(pl.Boolean).fill_null(False)
    fair = declared[rows["group"]] | pl.Series(as_promised.take(zones.index))
    queued = rows.select(pl.col("review_drawn").fill_null(other & fair)).to_series().to_numpy()
    share = pl.Series((zones.count(queued) / zones.count()).take(zones.index))
    chance = pl.when(~unlogged | fair).then(rate.fill_null(share)).otherwise(0.0)
    return queued, rows.select(chance).to_series().to_numpy()


def _filled_reach(inputs: Inputs, rows: pl.DataFrame, rank: Floats) -> Floats:
    """Return for each row the rank up to which people have worked through its sheets; 0 for none.

    A stratum is worked down to where its filled rows lead its blank ones by the most. Blank rows
    above that point were skipped, and filled rows below it were picked by hand.
    """
    share, group = inputs.config.verifiers.complete_share, rows["group"].to_numpy()
    # Verdicts from elsewhere carry the point on only where they leave next to no gap.
    worth = np.select(
        [rows["from_sheet"].to_numpy(), rows["graded"].to_numpy()],
        [1000, round(1000 * (1 - share))],
        -1000,
    )
    reach = np.zeros(rows.height)
    for covered, stratum, strata in sheets_over(inputs, rows):
        drawn, own = strata["reach"].to_numpy(), rank.take(covered)
        new = (own >= reach.take(covered)) & (own < drawn.take(stratum))
        listed = pl.DataFrame(
            {"stratum": stratum, "rank": own, "worth": worth.take(covered)}
        ).filter(new)
        lead = pl.col("worth").cum_sum()
        depth = pl.col("rank").filter((lead == lead.max()) & (lead > 0)).max()
        found = (
            listed.sort("rank")
            .group_by("stratum")
            .agg(
                begun=depth.is_not_null(),
                stop=pl.col("rank")
                .filter(pl.col("worth") < 0, pl.col("rank") > depth.fill_null(-1))
                .min(),
            )
        )
        numbers = found["stratum"].to_numpy()
        begun = np.isin(
            group.take(covered), strata["group"].to_numpy()[numbers[found["begun"].to_numpy()]]
        )
        worked = drawn.copy()
        worked[numbers] = np.fmin(drawn[numbers], found["stop"].to_numpy())
        reach[covered] = np.maximum(reach.take(covered), worked.take(stratum) * begun)
    return reach
