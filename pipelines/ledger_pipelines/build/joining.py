"""Joins outcomes to decisions, once for any number of days.

Nothing here depends on the day. Text becomes small numbers, and each outcome gets the position of
its decision, so that no later step has to match text.
"""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from confidence_ledger.zones import Zone, review_zone
from ledger_calibration.arrays.segments import Ints
from ledger_calibration.weights.replay import without_noise
from ledger_pipelines import engine
from ledger_pipelines.build.spare_columns import coded, repeating, spare_values
from ledger_pipelines.config import Config
from ledger_pipelines.config.operations import Engine
from ledger_pipelines.frames import Ledger, Twins
from ledger_pipelines.models.cells import Cells, order_by
from ledger_pipelines.models.inputs import GROUP
from ledger_pipelines.models.slices.excess import SLICE
from ledger_pipelines.models.verdicts.decision_verdicts import VERIFIER
from ledger_pipelines.models.verdicts.group_items import SPARE
from ledger_pipelines.schema import UNSTATED_SCORE

_AS_STORED = (
    *("id", "decided_at", "undated", "claimed_confidence", "abstained", "due_at"),
    *("review_probability", "review_drawn", "signals"),
)
_REPEATING_TEXT = (*GROUP, "zone", "profile_version", "evidence_sources", "experience_id")
#: Only lessons need these of an outcome.
_RUN_COLUMNS = ("run_id", "round_id")
#: A wrong time zone or a bare date can put an outcome this far before its decision, and no further.
_CLOCK_ERROR = timedelta(days=1)
#: Decisions with signals alone are weighted and charted as if they all had this claim. No table
#: about claims counts them.
_NO_CLAIM = 50.0
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)


def join(ledger: Ledger, config: Config, shard: pl.Expr | None = None) -> dict[str, pl.DataFrame]:
    """Return the inputs `decisions`, `outcomes`, `shared_outcomes` and `group_names`."""
    stored = ledger.decisions if shard is None else ledger.decisions.filter(shard)
    # Most steps below use one core, so the outcomes are joined beside them.
    with ThreadPoolExecutor(1) as beside:
        decisions = _read(
            stored.with_columns(agent_version=field_in_extra("agent_version")),
            (*_REPEATING_TEXT, "agent_version"),
            *_AS_STORED,
            from_scorer=pl.col("calibrated_confidence").is_not_null(),
            has_signals=pl.col("signals").is_not_null(),
            forced=(field_in_extra("hold") == "forced").fill_null(False),
        )
        outcomes = ledger.outcomes
        if shard is not None:
            # Comparing hashes first lets the other shards' outcomes stream past.
            ours = decisions["id"].hash().implode()
            outcomes = outcomes.filter(pl.col("decision_id").hash().is_in(ours))
        groups = Cells(decisions, *GROUP)
        decisions = decisions.drop(GROUP).with_columns(group=groups.index.astype(np.uint32))
        names = groups.keys.cast(pl.String)
        del groups
        if ledger.twins:
            shared = ledger.twins.outcomes.lazy()
            outcomes = pl.concat([outcomes, shared], how="diagonal_relaxed")
        graded = beside.submit(_outcomes, outcomes, decisions)
        decisions = _with_twins(decisions, ledger.twins)
        decisions = _with_lots(_with_scores(decisions, config), config)
        decisions = decisions.with_columns(has_item=False)
        values = spare_values(stored, config)
        while values:
            name, found = values.popitem()
            if name == SPARE + "item_id":
                decisions = decisions.with_columns(has_item=found.is_not_null())
            if name.startswith(SLICE):
                column = _as_enum(found).alias(name)
            else:
                column = coded(name, decisions["group"], found)
            if column.null_count() < len(column):
                decisions = decisions.with_columns(column)
    every, own = graded.result(), pl.col("predates_version").is_null()
    return {
        "group_names": names,
        "decisions": decisions,
        "outcomes": (every.filter(own) if ledger.twins else every).drop("predates_version"),
        "shared_outcomes": every.filter(~own),
    }


def _with_twins(decisions: pl.DataFrame, twins: Twins | None) -> pl.DataFrame:
    """Return the decisions with their input and answer, and with what they take from a twin."""
    if twins:
        decisions = decisions.join(twins.decisions, on="id", how="left", maintain_order="left")
        return decisions.with_columns(pl.col("repeats_answer").fill_null(False))
    texts = {name: pl.lit(None, pl.String) for name in ("input_id", "answer")}
    draw = {"twin_drawn": pl.lit(None, pl.Boolean), "twin_probability": pl.lit(None, pl.Float64)}
    return decisions.with_columns(**texts, **draw, repeats_answer=False)


def field_in_extra(name: str) -> pl.Expr:
    """Return one of a decision's fields that are stored inside `extra`."""
    # Searching the text first spares most rows the parsing of their JSON.
    has_it = pl.col("extra").str.contains(f'"{name}":', literal=True)

    def read(extra: pl.Series) -> pl.Series:
        if extra.null_count() == len(extra):
            return extra
        # Polars would give null for the whole of an `extra` that holds `nan`.
        with engine.borrow(Engine()) as connection:
            engine.share_text(connection, "rows", extra.to_frame())
            found: pl.DataFrame = connection.sql(f"select extra ->> '{name}' from rows").pl()
        return found.to_series()

    return pl.when(has_it).then("extra").map_batches(read, pl.String, is_elementwise=True)


def _read(
    rows: pl.LazyFrame, labels: tuple[str, ...], *others: str, **derived: pl.Expr
) -> pl.DataFrame:
    """Return these columns, with the text of `labels` as enums in alphabetical order."""
    coded = [pl.col(name).cast(pl.Categorical(pl.Categories.random())) for name in labels]
    frame = rows.select(*coded, *others, **derived).collect(engine="streaming")
    for name in frame.columns:
        column = _as_enum(frame[name]) if name in labels else frame[name]
        # A literal takes no memory, and many logs leave most fields empty.
        empty = pl.lit(None, column.dtype).alias(name)
        frame = frame.with_columns(
            empty if column.null_count() == len(column) else column.rechunk()
        )
    return frame


def _as_enum(column: pl.Series, also: tuple[str, ...] = ()) -> pl.Series:
    """Return coded text as an enum of its own values, and those in `also`."""
    values = pl.concat(
        [column.unique().drop_nulls().cast(pl.String), pl.Series(also, dtype=pl.String)]
    )
    return column.cast(pl.Enum(values.unique().sort()))


def _with_scores(decisions: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Return the decisions with their day, score, bucket and zone."""
    answered, logged_claim = ~pl.col("abstained"), pl.col("claimed_confidence")
    decisions = decisions.with_columns(claimed=answered & logged_claim.is_not_null())
    stand_in = pl.when("has_signals").then(_NO_CLAIM).otherwise(100 * UNSTATED_SCORE)
    claim = decisions.select(pl.when(answered).then(logged_claim.fill_null(stand_in))).to_series()
    decisions = decisions.drop("has_signals")
    score = pl.Series(without_noise(claim.to_numpy() / 100), nan_to_null=True)
    logged = _as_enum(decisions["zone"], tuple(zone.name for zone in config.zones))
    held = review_zone([Zone(z.name, z.floor, z.review_rate, z.tolerance) for z in config.zones])
    derived = pl.coalesce(
        pl.when(answered, ~pl.col("claimed")).then(pl.lit(held.name, logged.dtype)),
        *(
            pl.when(pl.col("score") >= zone.floor).then(pl.lit(zone.name, logged.dtype))
            for zone in reversed(config.zones)
        ),
    )
    millionths = (pl.col("score") * 1e6).round().cast(pl.Int32)
    decisions = decisions.with_columns(score=score, zone=logged).with_columns(
        day=pl.col("decided_at").dt.replace_time_zone(None).dt.date(),
        conf_bucket=pl.when("claimed")
        .then((millionths // 100_000).clip(upper_bound=9) * 10)
        .cast(pl.Int8),
        zone=pl.coalesce("zone", derived),
        zone_derived=pl.col("zone").is_null() & pl.col("score").is_not_null(),
    )
    trillionths = (pl.col("score") * 1e12).round().cast(pl.Int64)
    levels = Cells(decisions, "group", (trillionths // 10**6).alias("whole"), trillionths % 10**6)
    return decisions.with_columns(score_rank=levels.index.astype(np.uint32))


def _with_lots(decisions: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Return the decisions with a fixed random `lot`, and their `turn` in their group.

    Turns follow time, and a hash where there is none or times tie. The latest are held out.
    """
    with engine.borrow(config.engine) as connection:
        engine.share_text(connection, "decisions", decisions.select("id"))
        # The lot is hashed twice, to be independent of the turn.
        hashes = connection.sql("select hash(id) as tie, hash(tie) as lot from decisions").pl()
    tie = pl.lit(hashes["tie"])
    when = (
        pl.when("undated")
        .then((tie // 2**8).cast(pl.Int64))
        .otherwise(pl.col("decided_at").dt.epoch("ms") * 2**14 + (tie % 2**14).cast(pl.Int64))
    )
    order = order_by(*decisions.select("group", "undated", when=when))
    turn = np.empty(len(order), dtype=np.uint32)
    turn[order] = np.arange(len(order), dtype=np.uint32)
    # Decisions of one moment may be about one item, and in this order they lie together.
    ordered = decisions.select(
        "group", pl.when(~pl.col("undated")).then(pl.col("decided_at").dt.epoch("ms"))
    )[order]
    begins = ordered.select(pl.any_horizontal((pl.all() != pl.all().shift()).fill_null(True)))
    moment = begins.to_series().to_numpy().cumsum()
    moments = repeating(
        SPARE + "decided_at", len(order), order, 2 * moment, np.bincount(moment).take(moment)
    )
    return decisions.with_columns(moments, lot=hashes["lot"].rechunk(), turn=turn)


def _outcomes(stored: pl.LazyFrame, decisions: pl.DataFrame) -> pl.DataFrame:
    """Return the outcomes of these decisions, each decision's in rising order of authority.

    A higher verifier outranks a lower, then a later outcome an earlier, then void outranks wrong
    and wrong outranks right.
    """
    has_lessons = decisions["experience_id"].null_count() < decisions.height
    outcomes = _read(
        stored,
        ("judge_version", "source", "reviewer_id"),
        *("decision_id", "correct", "known_at"),
        *(_RUN_COLUMNS if has_lessons else ()),
        verifier=pl.col("verifier").cast(VERIFIER),
        timed=pl.col("resolved_at").is_not_null(),
        predates_version=pl.coalesce("^predates_version$", pl.lit(None, pl.Boolean)),
    )
    row = _positions(outcomes["decision_id"], decisions["id"])
    outcomes = outcomes.drop("decision_id").with_columns(row=row).filter(row >= 0)
    decided_at = decisions.select(pl.when(~pl.col("undated")).then("decided_at")).to_series()
    too_early = pl.col("known_at") < decided_at[outcomes["row"]] - _CLOCK_ERROR
    # Such an outcome is about something else, so no day ever comes to know of it.
    outcomes = outcomes.with_columns(misdated=(pl.col("timed") & too_early).fill_null(False))
    outcomes = outcomes.with_columns(
        known_at=pl.when("misdated").then(_NEVER).otherwise("known_at")
    )
    keys = outcomes.select(
        *("row", "verifier", "known_at"),
        ~pl.col("correct"),
        "timed",
        pl.col("judge_version").is_not_null(),
    )
    return outcomes.cast({"row": pl.UInt32})[order_by(*keys)]


def _positions(wanted: pl.Series, ids: pl.Series) -> Ints:
    """Return where each of `wanted` is among the unique `ids`, or -1.

    Sorting hashes takes a third of the time and memory of a join on text. Only what they fail to
    find, because it is not there or shares its hash, is joined as text.
    """
    if ids.is_empty():
        return np.full(len(wanted), -1)
    # Each hash carries its own position in its lowest bits.
    mask = np.uint64(2 ** max(len(ids), len(wanted)).bit_length() - 1)
    known, sought = (
        np.sort(each.hash().to_numpy() & ~mask | np.arange(len(each), dtype=np.uint64))
        for each in (ids, wanted)
    )
    twins = np.flatnonzero((known[1:] ^ known[:-1]) <= mask)
    if ids.gather(known[np.union1d(twins, twins + 1)] & mask).is_duplicated().any():
        raise ValueError("Two decisions have the same id.")
    found = np.empty(len(wanted), dtype=np.int64)
    found[sought & mask] = known.take(known.searchsorted(sought & ~mask), mode="clip") & mask
    missed = (ids.gather(found) != wanted).arg_true()
    rest = wanted[missed].to_frame("id")
    places = ids.to_frame("id").with_row_index("row").join(rest, on="id", how="semi")
    rows = rest.join(places, on="id", how="left", maintain_order="left")["row"]
    found[missed] = rows.cast(pl.Int64).fill_null(-1)
    return found
