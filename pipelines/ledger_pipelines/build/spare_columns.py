"""Codes the slices, and the spare columns that may say which decisions are about one item.

A slice becomes a column `slice:NAME` of the joined decisions, with its text. A spare column becomes
`spare:NAME`. There, rows of one group that share a value share a code, and a value that does not
repeat is null. Codes of numbers are odd and rise with them.
"""

from collections import defaultdict
from collections.abc import Iterator

import duckdb
import numpy as np
import polars as pl

from ledger_calibration.arrays.segments import Ints
from ledger_pipelines import engine
from ledger_pipelines.config import Config
from ledger_pipelines.models.cells import Cells
from ledger_pipelines.models.slices.excess import DECLARED, SLICE
from ledger_pipelines.models.verdicts.group_items import SPARE
from ledger_pipelines.schema import ERASED

_SLICE_ROWS, _PROBE_ROWS = 250_000, 10_000
#: Where rows make up keys as they go, only the commonest are read.
_MOST_COLUMNS = 64
_NEVER_ITEMS = ("trust_basis", "hold", "hold_reason", "agent_version", "answer", "slices", ERASED)
#: A value is kept in this many bits, and the next bit marks text.
_BITS = 40


def spare_values(decisions: pl.LazyFrame, config: Config) -> dict[str, pl.Series]:
    """Return the text of each slice, and a number for each value of each other key of `extra`.

    A graded row's own `id` counts as such a key. Each is under its column's name.
    """
    text = pl.Categorical(pl.Categories.random())
    parts: defaultdict[str, list[pl.Series]] = defaultdict(list)
    done = 0
    with engine.borrow(config.engine) as connection:
        # A slice at a time, the text is never all in memory.
        for rows in decisions.select("extra", "logged_id").collect_batches(chunk_size=_SLICE_ROWS):
            found = dict(_values(connection, rows["extra"], config))
            if (ids := rows["logged_id"]).null_count() < rows.height:
                found[SPARE + "id"] = (ids.hash() // 2 ** (64 - _BITS) + 2**_BITS).set(
                    ids.is_null(), None
                )
            for name, values in found.items():
                coded = values.cast(text if name.startswith(SLICE) else pl.Int64)
                parts[name] += [coded.clear(done - sum(map(len, parts[name]))), coded]
            done += rows.height
    return {
        name: pl.concat([*own, own[0].clear(done - sum(map(len, own)))])
        for name, own in parts.items()
    }


def coded(name: str, group: pl.Series, values: pl.Series) -> pl.Series:
    """Return the spare column for these values."""
    present = values.is_not_null().arg_true()
    rows = pl.DataFrame({"group": group, "value": values})[present]
    cells = Cells(rows, "group", "value")
    codes = 2 * cells.index + (rows["value"] < 2**_BITS).to_numpy()
    return repeating(name, len(values), present.to_numpy(), codes, cells.count().take(cells.index))


def repeating(name: str, length: int, rows: Ints, codes: Ints, sizes: Ints) -> pl.Series:
    """Return the spare column that has these codes in these rows, where they repeat."""
    column = np.full(length, -1, dtype=np.int32)
    column[rows] = np.where(sizes > 1, codes, -1)
    return pl.Series(name, column).set(pl.Series(column < 0), None)


def _values(
    connection: duckdb.DuckDBPyConnection, extra: pl.Series, config: Config
) -> Iterator[tuple[str, pl.Series]]:
    """Yield each column that these JSON objects give, with its value in each row."""
    if extra.null_count() == len(extra):
        return
    # Where texts repeat, each is parsed once.
    probe = extra.head(_PROBE_ROWS)
    repeats = probe.n_unique() < len(probe) / 2
    texts = (extra.drop_nulls().unique() if repeats else extra).to_frame("text")
    engine.share_text(connection, "texts", texts)
    paths = _paths(connection, config)
    if not paths:
        return
    pointers = (
        engine.literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))
        for path in paths.values()
    )
    columns = (
        f"nullif(nfc_normalize(trim(cells[{n}])), '') as t{n}"
        if name.startswith(SLICE)
        else f"if(cells[{n}] != '', hash(cells[{n}]), null) as h{n}, "
        # A cast that fails is slow, and no number that is kept begins with a letter.
        f"try_cast(if(cells[{n}] < 'A', cells[{n}], null) as double) as x{n}"
        for n, name in enumerate(paths, 1)
    )
    parsed = connection.sql(
        f"select {', '.join(columns)} "
        f"from (select json_extract_string(text, [{', '.join(pointers)}]) as cells from texts)"
    ).pl()
    if repeats:
        places = extra.to_frame("text").join(
            texts.with_row_index(), "text", "left", maintain_order="left"
        )
        parsed = parsed[places["index"]]
    for n, name in enumerate(paths, 1):
        if name.startswith(SLICE):
            yield name, parsed[f"t{n}"]
            continue
        number = parsed[f"x{n}"]
        # Larger numbers are ids, whose last digits would be cut off.
        short = (number.abs() < 2**28).fill_null(False)
        bits = pl.Series(number.fill_null(0).to_numpy().view(np.uint64)) // 2 ** (64 - _BITS)
        yield name, bits.zip_with(short, parsed[f"h{n}"] // 2 ** (64 - _BITS) + 2**_BITS)


def _paths(connection: duckdb.DuckDBPyConnection, config: Config) -> dict[str, list[str]]:
    """Return where in the objects of `texts` each column's value is."""
    found = connection.sql(
        """select unnest(json_keys(text)) as key, false as is_slice from texts
        union all
        select unnest(json_keys(text, 'slices')), true from texts
        where contains(text, '"slices"')"""
    )
    counted = found.aggregate("key, is_slice, count(*) as n").order("n desc, key").fetchall()
    keys, slices = ([key for key, kind, _ in counted if kind == side] for side in (False, True))
    spare = [key for key in keys[:_MOST_COLUMNS] if key not in _NEVER_ITEMS]
    paths = {SPARE + key: [key] for key in spare}
    paths |= {SLICE + key: ["slices", key] for key in slices[:_MOST_COLUMNS]}
    for entry in config.groups:
        named = [(SPARE, entry.item)] if entry.item else []
        for prefix, name in (*named, *((DECLARED, name) for name in entry.slices or ())):
            path = [name] if name in keys else name.split(".")
            if path[0] in keys:
                paths[prefix + name] = path
    return paths
